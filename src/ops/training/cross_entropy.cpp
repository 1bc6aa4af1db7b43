#include "onefold/ops/arithmetic.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/loss.h"
#include "onefold/ops/math.h"
#include "onefold/transforms.h"
#include "ops/reductions/softmax.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/loss_terms.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

/// `x` at each target. Unlike a gather, this has a gradient that fuses with the rest of the row.
Tensor picked(const Tensor& x, const Tensor& is_target, const Dims& axes) {
  return primitive::reduce(where(is_target, x, 0), Reduction::sum, axes);
}

/// The axis of classes in the input of a loss. What has one value to each position keeps that axis, with size 1.
struct Classes {
  Classes(const Tensor& input, const Tensor& class_weight)
      : dtype(floating_dtype("input", input)), scores(working(input)), axes{input.ndim() > 1 ? 1 : 0} {
    check(input.ndim() > 0, ErrorKind::shape, "input must have shape [C] or [N, C, ...], got ", input.shape());
    count = input.shape(axes[0]);
    if (!class_weight.defined()) return;
    check(class_weight.shape() == Dims{count}, ErrorKind::shape,
          "weight must have one element for each class, got shape ", class_weight.shape(), " for input of shape ",
          input.shape());
    weight = real_as(class_weight, scores.dtype());
  }

  /// A vector, in a shape that broadcasts along the classes.
  Tensor along(const Tensor& vector) const {
    return primitive::reshape(vector, spliced(Dims::filled(scores.ndim() - axes[0], 1), 0, 1, {count}));
  }

  /// The sum over the classes of -share * weight * log_probability.
  Tensor expected_loss(const Tensor& share, const Tensor& log_probability) const {
    return row_sum(weighted(weight.defined() ? share * along(weight) : share, -log_probability), axes);
  }

  DType dtype;
  Tensor scores;
  Dims axes;
  std::int64_t count = 0;
  Tensor weight;
};

/// Targets that are class indices.
struct Labels {
  Labels(const Classes& classes, const Tensor& target, std::int64_t ignore_index) : axes(classes.axes) {
    const Dims& shape = classes.scores.shape();
    check(is_integer(target.dtype()), ErrorKind::dtype, "class indices must be integers, got ", target.dtype());
    check(target.shape() == dropped_shape(shape, axes), ErrorKind::shape, "class indices must have shape ",
          dropped_shape(shape, axes), " for input of shape ", shape, ", got ", target.shape());
    check(classes.count > 0 || target.size() == 0, ErrorKind::shape, "input must have a class, got shape ", shape);
    const Tensor given = primitive::reshape(convert(target, target.dtype()), kept_shape(shape, axes));
    ignored = given == ignore_index;
    index = row_numbers(where(ignored, 0, given), classes.count);
    const DType narrow = counting_dtype(classes.count);
    is_target = classes.along(primitive::iota(classes.count, narrow)) == convert(index, narrow);
    weight = where(ignored, 0,
                   classes.weight.defined() ? take(classes.weight, index, 0) : convert(1, classes.scores.dtype()));
    // Summed before the rows are, so that one kernel can give both their losses and their gradients.
    total_weight = wide_sum(weight, axis_range(0, weight.ndim()));
  }

  Tensor result(const Tensor& losses, Total total, DType dtype) const {
    const Tensor terms = where(ignored, 0, losses);
    if (total != Total::mean) return total_of(reduced(terms, axes, false), total, dtype);
    const Dims all = axis_range(0, terms.ndim());
    return reduced(convert(wide_sum(terms, all) / total_weight, dtype), all, false);
  }

  Dims axes;
  Tensor ignored;
  Tensor index;  ///< 0 where it is ignored.
  Tensor is_target;
  Tensor weight;  ///< Of each position's target.
  Tensor total_weight;
};

/// The terms of a softmax. That of a confident target would swallow the sum of the others, which is its whole loss, so
/// it stays apart.
struct Odds {
  Odds(const Tensor& scores, const Tensor& is_target, const Dims& axes) {
    const Tensor shifted = scores - row_shift(scores, axes);
    terms = exp(shifted);
    others = row_sum(where(is_target, 0, terms), axes);
    log_own = picked(shifted, is_target, axes);
  }

  Tensor terms;
  Tensor others;
  Tensor log_own;
};

/// -log_softmax(scores) at each target.
Tensor surprise_at(const Tensor& scores, const Tensor& is_target, const Dims& axes) {
  static const Composite op(
      "surprise",
      [](const Tensor& scores, const Tensor& is_target, const Dims& axes) {
        const Odds odds(scores, is_target, axes);
        return log1p(odds.others + (exp(odds.log_own) - 1)) - odds.log_own;
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& scores, const Tensor& is_target, const Dims& axes) {
        const Odds odds(scores, is_target, axes);
        const Tensor share = gradient * inverse_unless_zero(odds.others + exp(odds.log_own));
        return Tensors{where(is_target, -odds.others * share, odds.terms * share), {}};
      });
  return op(scores, is_target, axes);
}

Tensor with_indices(const Classes& classes, const Tensor& target, std::int64_t ignore_index, Total total,
                    const Tensor& smoothing) {
  const Labels labels(classes, target, ignore_index);
  const Tensor scores = where(labels.ignored, 0, classes.scores);
  const Tensor surprise = surprise_at(scores, labels.is_target, classes.axes);
  if (!smoothing.defined()) return labels.result(weighted(labels.weight, surprise), total, classes.dtype);
  const Tensor spread = classes.expected_loss(smoothing / classes.count, log_probabilities(scores, classes.axes));
  return labels.result(weighted((1 - smoothing) * labels.weight, surprise) + spread, total, classes.dtype);
}

Tensor with_probabilities(const Classes& classes, const Tensor& target, Total total, const Tensor& smoothing) {
  check(target.shape() == classes.scores.shape(), ErrorKind::shape, "probabilities must have the shape of input, ",
        classes.scores.shape(), ", got ", target.shape(), " of dtype ", target.dtype());
  Tensor share = convert(target, classes.scores.dtype());
  if (smoothing.defined()) share = (1 - smoothing) * share + smoothing / classes.count;
  const Tensor terms = classes.expected_loss(share, log_probabilities(classes.scores, classes.axes));
  return total_of(reduced(terms, classes.axes, false), total, classes.dtype);
}

Tensor cross_entropy_of(const Tensor& input, const Tensor& target, const Tensor& weight, std::int64_t ignore_index,
                        Total total, const Tensor& label_smoothing) {
  const bool has_probabilities = is_floating(target.dtype());
  floating_dtype("input", input);
  const Classes classes(has_probabilities ? convert(input, promoted({input, target}, Domain::floating)) : input,
                        weight);
  const Tensor smoothing =
      label_smoothing.defined() ? scalar("label_smoothing", label_smoothing, classes.scores.dtype()) : Tensor();
  if (!has_probabilities) return with_indices(classes, target, ignore_index, total, smoothing);
  check(ignore_index < 0, ErrorKind::value, "probabilities have no index to ignore, got ignore_index ", ignore_index);
  return with_probabilities(classes, target, total, smoothing);
}

template <bool Gathers>
Tensor nll_loss_of(const Tensor& input, const Tensor& target, const Tensor& weight, std::int64_t ignore_index,
                   Total total) {
  const Classes classes(input, weight);
  const Labels labels(classes, target, ignore_index);
  // Adding 0 turns -0 into 0, as the sum in `picked` does.
  const Tensor scores = Gathers
                            ? working(primitive::gather(input, labels.index, static_cast<int>(classes.axes[0]))) + 0.0
                            : picked(classes.scores, labels.is_target, classes.axes);
  return labels.result(weighted(labels.weight, -scores), total, classes.dtype);
}

}  // namespace

Tensor cross_entropy(const Tensor& input, const Tensor& target, const Tensor& weight, std::int64_t ignore_index,
                     std::string_view reduction, const Tensor& label_smoothing, Out out) {
  static const Composite op("cross_entropy", cross_entropy_of);
  blaming("cross_entropy", [&] { check_known("label_smoothing", label_smoothing, zero_to_one); });
  const Tensor smoothing = known_value(label_smoothing) == 0 ? Tensor() : label_smoothing;  // saves a pass
  return op(input, target, weight, ignore_index, total_named("cross_entropy", reduction), smoothing, out);
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const Tensor& weight, std::int64_t ignore_index,
                std::string_view reduction, Out out) {
  static const Composite fusing("nll_loss", nll_loss_of<false>);
  static const Composite gathering("nll_loss", nll_loss_of<true>);
  // Scores that are in memory already, and get no gradient, need be read only at the targets.
  const Total total = total_named("nll_loss", reduction);
  if (is_recording()) return fusing(input, target, weight, ignore_index, total, out);
  return gathering(input, target, weight, ignore_index, total, out);
}

}  // namespace onefold

namespace onefold::sampling {

/// Scores and class indices.
static Operands labelled(const Dims& s) {
  const int axis = s.size() > 1 ? 1 : 0;
  Dims others = s;
  if (!s.empty()) others.erase(axis);
  return {{s}, positions(others, s.empty() ? 1 : s[axis], false)};
}

static Operands weighted(const Dims& s) {
  Operands operands = labelled(s);
  operands.push_back({{s.size() > 1 ? channels(s) : first(s)}, {0.5, 2}});
  return operands;
}

static const StatedSamples stated([](Sampler& sample) {
  const Argument unreduced{"reduction", "none"};
  sample("cross_entropy:indices", labelled, cancelling);
  sample("cross_entropy:smoothed", weighted, cancelling, {unreduced, {"ignore_index", 1}, {"label_smoothing", 0.125}});
  sample("cross_entropy:probabilities", {small, probability}, {.ulps = 32, .scale = ErrorScale::largest}, {unreduced});
  sample("nll_loss", weighted, cancelling, {unreduced, {"ignore_index", 1}});
});

}  // namespace onefold::sampling
