#include "ops/reductions/softmax.h"

#include <cmath>

#include "onefold/composite.h"
#include "onefold/ops/activation.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/math.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

/// Up to this length, a row that is spread over vector lanes puts too few terms in each for float32 to drift.
constexpr std::int64_t short_row = 4096;

Tensor in_dtype_of(const Tensor& input, const Tensor& result) {
  return convert(result, promoted({input}, Domain::floating));
}

Tensors masked_softmax_rule(const Tensor& gradient, const Tensor& output, const Tensor& x, std::int64_t axis) {
  return {output * (gradient - row_sum(working(gradient) * output, single_axis(x, axis)))};
}

/// For a probability near 1, the usual form would subtract nearly its whole gradient from itself.
Tensors softmax_rule(const Tensor& gradient, const Tensor& output, const Tensor& x, std::int64_t axis) {
  const Dims axes = single_axis(x, axis);
  const Tensor g = working(gradient);
  const Tensor dominates = output > 0.75;
  const Tensor others = where(dominates, 0, working(output));
  const Tensor deviation =
      where(dominates, g * row_sum(others, axes) - row_sum(g * others, axes), g - row_sum(g * output, axes));
  return {where(x == -HUGE_VAL, 0, output * deviation)};
}

/// The sum of exp(shifted) in each row, whose largest element is 0. Where that element outweighs all the others, the
/// total is near 1 and has few digits of theirs, so they have a sum of their own.
struct Exponentials {
  Exponentials(const Tensor& shifted, const Dims& axes)
      : is_lower(shifted < 0),
        terms(exp(shifted)),
        total(row_sum(terms, axes)),
        lower(row_sum(where(is_lower, terms, 0), axes)),
        is_dominated(abs(total - 1) < 0.5) {}

  Tensor log_of_total() const { return log1p(where(is_dominated, lower, total - 1)); }

  Tensor is_lower;
  Tensor terms;
  Tensor total;
  Tensor lower;
  Tensor is_dominated;
};

Tensor log_total_value(const Tensor& x, const Dims& axes) {
  const Tensor largest = row_max(x, axes);
  const Tensor shift = where(isfinite(largest), largest, 0);
  return shift + Exponentials(x - shift, axes).log_of_total();
}

/// Elements of -inf get nothing, even if the row has no others. Those of inf share all.
Tensors log_total_rule(const Tensor& gradient, const Tensor&, const Tensor& x, const Dims& axes) {
  const Tensor terms = exp(where(x == HUGE_VAL, 0, x - row_shift(x, axes)));
  return {terms * (gradient * inverse_unless_zero(row_sum(terms, axes)))};
}

}  // namespace

Tensor ops::row_sum(const Tensor& terms, const Dims& axes) {
  const bool is_short = axes.contains(terms.ndim() - 1) && count_over(terms, axes) <= short_row;
  return is_short ? primitive::reduce(terms, Reduction::sum, axes) : convert(wide_sum(terms, axes), terms.dtype());
}

Tensor ops::row_max(const Tensor& x, const Dims& axes) {
  return primitive::reduce(stop_gradient(x), Reduction::max, axes);
}

Tensor ops::row_shift(const Tensor& x, const Dims& axes) {
  const Tensor largest = row_max(x, axes);
  return where(largest == -HUGE_VAL, 0, largest);
}

Tensor ops::inverse_unless_zero(const Tensor& total) {
  return unless_zero(total, [](const Tensor& sum) { return 1 / sum; });
}

Tensor softmax(const Tensor& x, std::int64_t axis, Out out) {
  static const Composite op(
      "softmax",
      [](const Tensor& input, std::int64_t axis) {
        const Dims axes = single_axis(input, axis);
        const Tensor x = working(input);
        const Tensor terms = exp(x - row_max(x, axes));
        return in_dtype_of(input, terms * (1 / row_sum(terms, axes)));
      },
      softmax_rule);
  return op(x, axis, out);
}

SoftmaxParts ops::masked_softmax_parts(const Tensor& x) {
  const Dims axes = single_axis(x, -1);
  const Tensor shift = row_shift(x, axes);
  const Tensor terms = exp(x - shift);
  const Tensor total = row_sum(terms, axes);
  return {shift, terms, total, inverse_unless_zero(total)};
}

Tensor ops::masked_softmax(const Tensor& x) {
  static const Composite op(
      "masked_softmax",
      [](const Tensor& x, std::int64_t /*axis*/) {
        const SoftmaxParts parts = masked_softmax_parts(x);
        return parts.terms * parts.scale;
      },
      masked_softmax_rule);
  return op(x, -1);
}

Tensor ops::log_probabilities(const Tensor& x, const Dims& axes) {
  static const Composite op(
      "log_probabilities",
      [](const Tensor& x, const Dims& axes) {
        const Tensor shifted = x - row_shift(x, axes);
        return shifted - Exponentials(shifted, axes).log_of_total();
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& x, const Dims& axes) {
        const Exponentials row(x - row_shift(x, axes), axes);
        const Tensor share = row_sum(gradient, axes) * inverse_unless_zero(row.total);
        const Tensor of_dominant = row.lower * share - row_sum(where(row.is_lower, gradient, 0), axes);
        const Tensor usual = gradient - row.terms * share;
        return Tensors{where(row.total == 0, 0, where(row.is_dominated & ~row.is_lower, of_dominant, usual))};
      });
  return op(x, axes);
}

Tensor log_softmax(const Tensor& x, std::int64_t axis, Out out) {
  static const Composite op("log_softmax", [](const Tensor& x, std::int64_t axis) {
    return in_dtype_of(x, log_probabilities(working(x), single_axis(x, axis)));
  });
  return op(x, axis, out);
}

Tensor logsumexp(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const Composite log_total("log_total", log_total_value, log_total_rule);
  static const Composite op("logsumexp", keeping_numbers([](const Tensor& x, const Axes& axis, bool keepdims) {
                              const Dims axes = axis.normalized(x.ndim());
                              return reduced(in_dtype_of(x, log_total(working(x), axes)), axes, keepdims);
                            }));
  return op(x, axis, keepdims, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  sample("softmax:last", {small}, rounded);
  sample("softmax:first", {small}, rounded, {{"axis", 0}});
  sample.reduction("logsumexp", small, cancelling);
});

}  // namespace onefold::sampling
