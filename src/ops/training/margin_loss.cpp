#include "onefold/composite.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/loss.h"
#include "onefold/ops/norm.h"
#include "onefold/ops/normalization.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/loss_terms.h"
#include "ops/support/sampling.h"

namespace onefold {

using namespace ops;

namespace {

/// Unlike `relu`, this has a slope at 0, so that inputs which start out equal move apart.
Tensor hinge(const Tensor& x) { return where(x < 0, 0, x); }

Tensor ranking_of(const Tensor& input1, const Tensor& input2, const Tensor& target, const Tensor& margin, Total total) {
  floating_dtype("input1", input1);
  const DType dtype = promoted({input1, input2}, Domain::floating);
  const Tensor x = working(convert(input1, dtype));
  const Tensor lead = x - fitted("input2", input2, x);
  return total_of(hinge(scalar("margin", margin, x.dtype()) - fitted("target", target, x) * lead), total, dtype);
}

Tensor embedding_of(const Tensor& input1, const Tensor& input2, const Tensor& target, const Tensor& margin,
                    Total total) {
  floating_dtype("input1", input1);
  const DType dtype = promoted({input1, input2}, Domain::floating);
  const Tensor x = working(convert(input1, dtype));
  const Tensor cosine = cosine_similarity(x, fitted("input2", input2, x), -1, 1e-6);
  const Tensor given = fitted("target", target, cosine);
  const Tensor label = checked(given, (given != 0) & (abs(given) != 1), Requirement::target_is_sign);
  const Tensor if_unlike = hinge(cosine - scalar("margin", margin, x.dtype()));
  return total_of(where(label == 1, 1 - cosine, where(label == -1, if_unlike, 0)), total, dtype);
}

Tensor triplet_of(const Tensor& anchor, const Tensor& positive, const Tensor& negative, const Tensor& margin, double p,
                  const Tensor& eps, bool swap, Total total) {
  floating_dtype("anchor", anchor);
  const DType dtype = promoted({anchor, positive, negative}, Domain::floating);
  const Tensor x = working(convert(anchor, dtype));
  const Tensor like = fitted("positive", positive, x);
  const Tensor unlike = fitted("negative", negative, x);
  const auto distance = [&](const Tensor& a, const Tensor& b) {
    return linalg::vector_norm(a - b + scalar("eps", eps, x.dtype()), -1, false, p);
  };
  const Tensor far = swap ? minimum(distance(x, unlike), distance(like, unlike)) : distance(x, unlike);
  return total_of(hinge(distance(x, like) - far + scalar("margin", margin, x.dtype())), total, dtype);
}

}  // namespace

Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target, const Tensor& margin,
                           std::string_view reduction, Out out) {
  static const Composite op("margin_ranking_loss", keeping_numbers(ranking_of));
  return op(input1, input2, target, margin, total_named("margin_ranking_loss", reduction), out);
}

Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target, const Tensor& margin,
                             std::string_view reduction, Out out) {
  static const Composite op("cosine_embedding_loss", embedding_of);
  return op(input1, input2, target, margin, total_named("cosine_embedding_loss", reduction), out);
}

Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative, const Tensor& margin,
                           double p, const Tensor& eps, bool swap, std::string_view reduction, Out out) {
  static const Composite op("triplet_margin_loss", triplet_of);
  blaming("triplet_margin_loss", [&] { check_known("margin", margin, more_than_zero); });
  return op(anchor, positive, negative, margin, p, eps, swap, total_named("triplet_margin_loss", reduction), out);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands paired_rows(const Dims& s) {
  Dims others = s;
  if (!s.empty()) others.erase(s.size() - 1);
  return {{s, above_zero}, {s}, {others, unit, DType::int32}};
}

static const StatedSamples stated([](Sampler& sample) {
  const Argument unreduced{"reduction", "none"};
  sample("margin_ranking_loss", {small, small}, cancelling, {unreduced, {"target", -1}, {"margin", 0.5}});
  sample("cosine_embedding_loss", paired_rows, cancelling, {unreduced, {"margin", -0.3}});
  sample("triplet_margin_loss", {unit, small, unit}, cancelling, {unreduced, {"margin", 0.7}});
});

}  // namespace onefold::sampling
