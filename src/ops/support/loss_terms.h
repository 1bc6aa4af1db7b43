#pragma once

#include <cstdint>
#include <string_view>

#include "onefold/primitives.h"

namespace onefold::ops {

/// How the terms of a loss become its result.
enum class Total : std::uint8_t { none, mean, sum, batchmean };

/// The `Total` that a `reduction` argument names, or an error that blames `loss`.
Total total_named(std::string_view loss, std::string_view reduction, bool has_batchmean = false);
Tensor total_of(const Tensor& terms, Total total, DType dtype);

/// `x` in the dtype and the shape of `model`, or an error.
Tensor fitted(std::string_view name, const Tensor& x, const Tensor& model);

/// `x`, which is float32 or float64. The call throws if any element `is_wrong`, also one that gives gradients alone.
Tensor checked(const Tensor& x, const Tensor& is_wrong, Requirement requirement);

/// weight * x, but 0 where a weight of 0 meets an infinity.
Tensor weighted(const Tensor& weight, const Tensor& x);

}  // namespace onefold::ops
