#pragma once

#include <cstdint>
#include <optional>

#include "onefold/tensor.h"

namespace onefold::ops {

/// Attention's scale, in two factors. One that shrinks goes before the product of queries and keys, and one that grows
/// after it, so only the scores need to fit the dtype. Both are undefined for the default scale, which shrinks.
struct ScaleFactors {
  Tensor before, after;

  /// `scale` may be undefined.
  static ScaleFactors of(const Tensor& scale, DType dtype);

  Tensor scaled_queries(const Tensor& query) const;
  Tensor scaled_products(const Tensor& products) const;
};

/// `matmul`, where each head of `shared` serves a run of heads of `rows`. A run becomes more rows, so nothing repeats.
Tensor grouped_matmul(const Tensor& rows, const Tensor& shared);

/// Applies an optional mask. With a `diagonal`, row r also sees only the columns up to r + `diagonal`.
Tensor masked_scores(Tensor scores, const Tensor& mask, std::optional<std::int64_t> diagonal);

/// That of all the scores at once.
inline std::optional<std::int64_t> causal_diagonal(bool is_causal) {
  return is_causal ? std::optional<std::int64_t>(0) : std::nullopt;
}

/// Throws unless it can be the mask of scores of that shape.
void check_mask(const Tensor& mask, const Dims& scores);

}  // namespace onefold::ops
