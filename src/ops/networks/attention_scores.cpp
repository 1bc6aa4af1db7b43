#include "ops/networks/attention_scores.h"

#include <algorithm>
#include <cmath>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/shapes.h"

namespace onefold::ops {

ScaleFactors ScaleFactors::of(const Tensor& scale, DType dtype) {
  if (!scale.defined()) return {};
  const Tensor factor = convert(scalar("scale", scale, dtype), dtype);
  const Tensor shrinks = abs(factor) < 1;
  return {where(shrinks, factor, 1), where(shrinks, 1, factor)};
}

Tensor ScaleFactors::scaled_queries(const Tensor& query) const {
  if (before.defined()) return query * before;
  return query * (1 / std::sqrt(static_cast<double>(std::max<std::int64_t>(query.shape(-1), 1))));
}

Tensor ScaleFactors::scaled_products(const Tensor& products) const {
  return after.defined() ? products * after : products;
}

Tensor grouped_matmul(const Tensor& rows, const Tensor& shared) {
  const std::int64_t heads = rows.shape(-3);
  const std::int64_t groups = shared.shape(-3);
  if (heads == groups) return matmul(rows, shared);
  const auto regrouped = [](const Tensor& x, const Dims& sizes) {
    return reshape(x, spliced(x.shape(), x.ndim() - 3, x.ndim() - 1, sizes));
  };
  const std::int64_t length = rows.shape(-2);
  return regrouped(matmul(regrouped(rows, {groups, heads / groups * length}), shared), {heads, length});
}

Tensor masked_scores(Tensor scores, const Tensor& mask, std::optional<std::int64_t> diagonal) {
  if (mask.defined())
    scores = mask.dtype() == DType::bool_ ? where(mask, scores, -HUGE_VAL) : scores + convert(mask, scores.dtype());
  if (!diagonal) return scores;
  const DiagonalGrid grid = diagonal_grid(scores.shape(-2), scores.shape(-1), *diagonal);
  return where(grid.column <= grid.diagonal, scores, -HUGE_VAL);
}

void check_mask(const Tensor& mask, const Dims& scores) {
  check(mask.dtype() == DType::bool_ || is_floating(mask.dtype()), ErrorKind::dtype,
        "attn_mask must be bool or floating-point, got ", mask.dtype());
  check(broadcasts_to(mask.shape(), scores), ErrorKind::shape, "attn_mask must broadcast to the scores, ", scores,
        ", got ", mask.shape());
}

}  // namespace onefold::ops
