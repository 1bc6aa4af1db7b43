// Rotary embedding
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "onefold/tensor.h"

namespace onefold {

/// Turns each pair (a, b) of the last axis into (a cos - b sin, a sin + b cos). The result has the shape of `x`, and
/// its dtype if that is floating-point.
///
/// The first W = `rotary_dim` channels are turned (all, by default) and the rest are copied. W must be even. Pairs are
/// (j, j + W/2), or (2j, 2j + 1) when `interleaved`. `conj` turns the other way, which is the inverse.
///
/// `cos` and `sin` have one shape, W/2 wide, and broadcast against the other axes of `x`, aligned at the right. With
/// `position_ids` they are [P, W/2], and their rows `cos[position_ids]` broadcast in that way; each id must be in [0,
/// P).
Tensor rotary_embedding(const Tensor& x, const Tensor& cos, const Tensor& sin, bool conj = false,
                        bool interleaved = false, /*keywords*/ const Tensor& position_ids = {},
                        std::optional<std::int64_t> rotary_dim = std::nullopt, Out out = {});

/// (cos, sin), each [length, dim/2], of the angles position * base^(-2j/dim). The angles are computed in float64.
/*creates*/ std::array<Tensor, 2> rotary_tables(std::int64_t length, std::int64_t dim, double base = 10000,
                                                DType dtype = DType::float32);

}  // namespace onefold
