#include "ops/networks/attention_blocks.h"

#include <algorithm>
#include <cmath>

#include "onefold/composite.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "ops/reductions/softmax.h"
#include "ops/support/promotion.h"
#include "ops/support/shapes.h"

namespace onefold::ops {
namespace {

constexpr std::int64_t forward_block = 128;
// Were the blocks the same, the compiler would keep all the forward scores rather than compute them again.
constexpr std::int64_t backward_block = 96;

Tensor rows_of(const Tensor& x, std::int64_t first, std::int64_t count) {
  return narrowed(x, x.ndim() - 2, first, count);
}

Tensor times_transposed(const Tensor& a, const Tensor& b) { return matmul(a, matrix_transpose(b)); }

/// Calls `visit(first, count)` for each block of the rows of `x`.
template <class Visit>
void for_each_block(const Tensor& x, std::int64_t block, const Visit& visit) {
  for (std::int64_t first = 0; first < x.shape(-2); first += block) visit(first, std::min(block, x.shape(-2) - first));
}

/// How many keys the queries before `end` may see.
std::int64_t keys_seen(const Tensor& key, std::int64_t end, bool is_causal) {
  return is_causal ? std::min(end, key.shape(-2)) : key.shape(-2);
}

Tensor forward(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& factor, const Tensor& mask,
               bool is_causal) {
  const Scoring scoring{factor, mask, is_causal};
  Tensors parts;
  for_each_block(query, forward_block, [&](std::int64_t first, std::int64_t count) {
    const std::int64_t seen = keys_seen(key, first + count, is_causal);
    const Tensor scores = scoring(times_transposed(rows_of(query, first, count), rows_of(key, 0, seen)), first);
    parts.push_back(matmul(masked_softmax(scores), rows_of(value, 0, seen)));
  });
  return concat(parts, -2);
}

/// One sweep goes over blocks of queries and one over blocks of keys, so that each gradient is made in whole parts.
Tensors backward(const Tensor& gradient, const Tensor& /*output*/, const Tensor& query, const Tensor& key,
                 const Tensor& value, const Tensor& factor, const Tensor& mask, bool is_causal) {
  const Scoring scoring{factor, mask, is_causal};
  Tensors by_query, by_factor, by_mask, shifts, scales, means;
  for_each_block(query, backward_block, [&](std::int64_t first, std::int64_t count) {
    const std::int64_t seen = keys_seen(key, first + count, is_causal);
    const Tensor products = times_transposed(rows_of(query, first, count), rows_of(key, 0, seen));
    const Tensor by_weights = times_transposed(rows_of(gradient, first, count), rows_of(value, 0, seen));
    const Tensor scores = scoring(products, first);
    const auto [shift, terms, scale] = masked_softmax_parts(scores);
    const Tensor weights = terms * scale;
    const Dims last{by_weights.ndim() - 1};
    shifts.push_back(shift);
    scales.push_back(scale);
    means.push_back(row_sum(by_weights * weights, last));
    const Tensor by_scores = weights * (by_weights - means.back());
    by_query.push_back(matmul(by_scores * factor, rows_of(key, 0, seen)));
    by_factor.push_back(row_sum(by_scores * products, last));
    const Dims unseen = spliced(by_scores.shape(), by_scores.ndim() - 1, by_scores.ndim(), {key.shape(-2) - seen});
    by_mask.push_back(concat({by_scores, zeros(unseen, by_scores.dtype())}, -1));
  });

  const Tensor shift = concat(shifts, -2);
  const Tensor scale = concat(scales, -2);
  const Tensor mean = concat(means, -2);
  Tensors by_key, by_value;
  for_each_block(key, backward_block, [&](std::int64_t first, std::int64_t count) {
    const std::int64_t first_query = is_causal ? std::min(first, query.shape(-2)) : 0;
    const auto seeing = [&](const Tensor& x) { return rows_of(x, first_query, query.shape(-2) - first_query); };
    const Tensor shifted =
        scoring(times_transposed(seeing(query), rows_of(key, first, count)), first_query, first) - seeing(shift);
    // A product of another shape may round a score to just above its row's largest.
    const Tensor weights = exp(where(shifted > 0, shifted - stop_gradient(shifted), shifted)) * seeing(scale);
    const Tensor by_weights = times_transposed(seeing(gradient), rows_of(value, first, count));
    by_key.push_back(matmul(matrix_transpose(weights * (by_weights - seeing(mean)) * factor), seeing(query)));
    by_value.push_back(matmul(matrix_transpose(weights), seeing(gradient)));
  });
  return {concat(by_query, -2), concat(by_key, -2), concat(by_value, -2), concat(by_factor, -2), concat(by_mask, -2)};
}

}  // namespace

Tensor Scoring::operator()(const Tensor& products, std::int64_t first_query, std::int64_t first_key) const {
  Tensor scores = products * factor;
  if (mask.defined()) {
    Tensor part = mask;
    for (const auto& [axis, first] : {std::pair(-2, first_query), std::pair(-1, first_key)}) {
      if (part.ndim() >= -axis && part.shape(axis) != 1)
        part = narrowed(part, part.ndim() + axis, first, scores.shape(axis));
    }
    scores = part.dtype() == DType::bool_ ? where(part, scores, -HUGE_VAL) : scores + convert(part, scores.dtype());
  }
  if (!is_causal) return scores;
  const DiagonalGrid grid = diagonal_grid(scores.shape(-2), scores.shape(-1), first_query - first_key);
  return where(grid.column <= grid.diagonal, scores, -HUGE_VAL);
}

bool needs_blocks(std::int64_t queries, std::int64_t keys) { return std::min(queries, keys) > 2 * forward_block; }

Tensor attention_in_blocks(const Tensor& query, const Tensor& key, const Tensor& value, const Scoring& scoring) {
  static const Composite op("attention_in_blocks", forward, backward);
  return op(query, key, value, scoring.factor, scoring.mask, scoring.is_causal);
}

}  // namespace onefold::ops
