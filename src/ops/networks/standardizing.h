#pragma once

#include "onefold/tensor.h"

// What the norm layers share. `x` is float32 or float64, and the axes are normalised.
namespace onefold::ops {

/// (x - mean) / sqrt(variance + eps), or x / sqrt(mean square + eps) without `center`. No intermediate overflows.
Tensor standardized(const Tensor& x, const Tensor& eps, const Dims& axes, bool center);

/// What `standardized` multiplies each row by, in the wider dtype if there is one. Beside that, it takes no pass.
Tensor standardizing_factor(const Tensor& x, const Tensor& eps, const Dims& axes, bool center);

/// In the wider dtype if there is one. The axes stay, with size 1.
struct Moments {
  Tensor mean;
  Tensor variance;
};
/// Beside `standardized`, these take no pass of their own where there is a wider dtype.
Moments moments_of(const Tensor& x, const Dims& axes);

}  // namespace onefold::ops
