// Bags of embeddings
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "onefold/tensor.h"

namespace onefold {

/// For each bag of ids, the "sum", "mean" or "max" of the rows of `weight` that they name, in shape [bags, width].
/// `weight` is a real floating-point matrix, and an id outside [0, rows) is an error.
///
/// Each row of a matrix `input` is a bag. For a vector, `offsets` has the position at which each bag starts, and with
/// `include_last_offset` also that at which the last one ends. They must start at 0, and never fall. The id
/// `padding_idx`, which may count from the end, is left out of its bag. An empty bag gives zeros.
///
/// `per_sample_weights`, for "sum" only, has the shape of `input` and scales each row. In "max" NaN propagates, and the
/// whole gradient goes to the first largest element.
Tensor embedding_bag(const Tensor& input, const Tensor& weight, const Tensor& offsets = {},
                     /*keywords*/ std::string_view mode = "mean", const Tensor& per_sample_weights = {},
                     bool include_last_offset = false, std::optional<std::int64_t> padding_idx = std::nullopt,
                     Out out = {});

}  // namespace onefold
