// Diagonals
#pragma once

#include <cstdint>

#include "onefold/tensor.h"

namespace onefold {

/// A vector of length n (or a 0-D tensor, as length 1) gives a square matrix of side n + |offset|, with the vector on
/// diagonal `offset` and `padding_value` elsewhere. A matrix gives a copy of that diagonal, which is empty when the
/// offset lies beyond the matrix. Positive offsets are above the main diagonal. The dtype is kept.
Tensor diag(const Tensor& x, std::int64_t offset = 0, const Tensor& padding_value = 0, Out out = {});

}  // namespace onefold
