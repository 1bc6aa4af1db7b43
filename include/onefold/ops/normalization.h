#pragma once

#include "onefold/tensor.h"

namespace onefold {

// These normalise over the last axis, or over as many trailing axes as `weight` (or else `bias`) has. Both are
// optional, and have the shape of those axes. The result has the dtype of `x`, or float32 for integers. No intermediate
// overflows.

/// x / sqrt(mean(x^2) + eps) * weight. Without `eps`, it is the machine epsilon of float32, or of float64 for float64.
Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& eps = {}, Out out = {});
/// (x - mean(x)) / sqrt(var(x) + eps) * weight + bias.
Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {}, const Tensor& eps = 1e-5,
                  Out out = {});

}  // namespace onefold
