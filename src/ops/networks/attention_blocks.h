#pragma once

#include <cstdint>

#include "onefold/tensor.h"

namespace onefold::ops {

/// What turns the products of queries and keys into scores.
struct Scoring {
  Tensor factor;
  Tensor mask;  ///< Optional. It broadcasts to the scores of all the queries and keys.
  bool is_causal;

  /// For the block of products that starts at this query and key.
  Tensor operator()(const Tensor& products, std::int64_t first_query = 0, std::int64_t first_key = 0) const;
};

/// Whether the scores of so many queries and keys are too many to hold at once.
bool needs_blocks(std::int64_t queries, std::int64_t keys);

/// softmax(scoring(query key^T)) value, in one dtype, with leading axes that broadcast. Only one block of scores is in
/// memory at a time, in the gradient too.
Tensor attention_in_blocks(const Tensor& query, const Tensor& key, const Tensor& value, const Scoring& scoring);

}  // namespace onefold::ops
