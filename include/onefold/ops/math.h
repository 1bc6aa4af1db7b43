#pragma once

#include "onefold/tensor.h"

namespace onefold {

// Elementwise, with the special cases of IEEE 754 and the Array API standard. Integers and bool give float32.

// These also take complex numbers, and give the principal value. On a branch cut, the sign of the zero part picks the
// side.
Tensor exp(const Tensor& x, Out out = {});
Tensor expm1(const Tensor& x, Out out = {});
Tensor log(const Tensor& x, Out out = {});
Tensor log1p(const Tensor& x, Out out = {});
/// Exact for a real power of 2.
Tensor log2(const Tensor& x, Out out = {});
/// Exact for a real power of 10.
Tensor log10(const Tensor& x, Out out = {});
Tensor sqrt(const Tensor& x, Out out = {});
/// 1 / sqrt(x).
Tensor rsqrt(const Tensor& x, Out out = {});
Tensor sin(const Tensor& x, Out out = {});
Tensor cos(const Tensor& x, Out out = {});
Tensor tan(const Tensor& x, Out out = {});
Tensor asin(const Tensor& x, Out out = {});
Tensor acos(const Tensor& x, Out out = {});
Tensor atan(const Tensor& x, Out out = {});
Tensor sinh(const Tensor& x, Out out = {});
Tensor cosh(const Tensor& x, Out out = {});
Tensor tanh(const Tensor& x, Out out = {});
Tensor asinh(const Tensor& x, Out out = {});
Tensor acosh(const Tensor& x, Out out = {});
Tensor atanh(const Tensor& x, Out out = {});

// These refuse complex numbers.
Tensor erf(const Tensor& x, Out out = {});
Tensor erfc(const Tensor& x, Out out = {});
/// The inverse of `erf`. It is infinite at -1 and 1, and NaN beyond them.
Tensor erfinv(const Tensor& x, Out out = {});
/// The angle of the point (x2, x1), in [-pi, pi].
Tensor atan2(const Tensor& x1, const Tensor& x2, Out out = {});
/// sqrt(x1² + x2²), without its overflow or underflow. The gradient at the origin is zero.
Tensor hypot(const Tensor& x1, const Tensor& x2, Out out = {});
/// log(exp(x1) + exp(x2)), without its overflow. Equal infinities share the gradient.
Tensor logaddexp(const Tensor& x1, const Tensor& x2, Out out = {});
/// The magnitude of `x1` with the sign of `x2`.
Tensor copysign(const Tensor& x1, const Tensor& x2, Out out = {});
/// The value of the dtype that follows `x1` on the way to `x2`, or `x2` if they are equal. Unless they are, the
/// gradient goes to `x1`.
Tensor nextafter(const Tensor& x1, const Tensor& x2, Out out = {});

// These keep the dtype, and their gradient is zero.
Tensor floor(const Tensor& x, Out out = {});
Tensor ceil(const Tensor& x, Out out = {});
Tensor trunc(const Tensor& x, Out out = {});
/// Ties go to even. It alone takes a complex number, and rounds each part.
Tensor round(const Tensor& x, Out out = {});

}  // namespace onefold
