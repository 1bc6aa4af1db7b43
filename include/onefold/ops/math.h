#pragma once

#include "onefold/tensor.h"

namespace onefold {

// Elementwise, with the special cases of IEEE 754. Integers and bool give float32.
Tensor exp(const Tensor& x, Out out = {});
Tensor expm1(const Tensor& x, Out out = {});
Tensor log(const Tensor& x, Out out = {});
Tensor log1p(const Tensor& x, Out out = {});
Tensor sqrt(const Tensor& x, Out out = {});
/// 1 / sqrt(x).
Tensor rsqrt(const Tensor& x, Out out = {});
Tensor sin(const Tensor& x, Out out = {});
Tensor cos(const Tensor& x, Out out = {});
Tensor tan(const Tensor& x, Out out = {});
Tensor tanh(const Tensor& x, Out out = {});
Tensor erf(const Tensor& x, Out out = {});
Tensor erfc(const Tensor& x, Out out = {});
/// The angle of the point (x2, x1), in [-pi, pi].
Tensor atan2(const Tensor& x1, const Tensor& x2, Out out = {});
/// The magnitude of `x1` with the sign of `x2`.
Tensor copysign(const Tensor& x1, const Tensor& x2, Out out = {});

// These keep the dtype, and their gradient is zero.
Tensor floor(const Tensor& x, Out out = {});
Tensor ceil(const Tensor& x, Out out = {});
Tensor trunc(const Tensor& x, Out out = {});
/// Ties go to even.
Tensor round(const Tensor& x, Out out = {});

}  // namespace onefold
