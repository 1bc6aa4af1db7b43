// Elementary functions
#pragma once

#include "onefold/tensor.h"

// It works on each element, with the special cases of IEEE 754 and the Array API standard.
namespace onefold {

// `x` may be complex. Integers and bool give float32.

/// e to the power `x`.
Tensor exp(const Tensor& x, Out out = {});
/// exp(x) - 1, accurate near 0.
Tensor expm1(const Tensor& x, Out out = {});
/// The sine of `x` radians.
Tensor sin(const Tensor& x, Out out = {});
/// The cosine of `x` radians.
Tensor cos(const Tensor& x, Out out = {});
/// The tangent of `x` radians.
Tensor tan(const Tensor& x, Out out = {});
/// sin(pi x) / (pi x), accurate near the integers and for large real `x`. It is 1 at 0, 0 at the other integers, and
/// NaN at infinity. For a complex `x`, the error grows in proportion to the imaginary part.
Tensor sinc(const Tensor& x, Out out = {});
/// The hyperbolic sine.
Tensor sinh(const Tensor& x, Out out = {});
/// The hyperbolic cosine.
Tensor cosh(const Tensor& x, Out out = {});
/// The hyperbolic tangent.
Tensor tanh(const Tensor& x, Out out = {});

// A complex `x` gives the principal value. On the branch cut, the sign of the zero part picks the side. Integers and
// bool give float32.

/// The natural logarithm, and NaN for a real `x` below 0. The branch cut is the real axis below 0.
Tensor log(const Tensor& x, Out out = {});
/// log(1 + x), accurate near 0. The branch cut is the real axis below -1.
Tensor log1p(const Tensor& x, Out out = {});
/// The logarithm to base 2, exact for a real power of 2. The branch cut is the real axis below 0.
Tensor log2(const Tensor& x, Out out = {});
/// The logarithm to base 10, exact for a real power of 10. The branch cut is the real axis below 0.
Tensor log10(const Tensor& x, Out out = {});
/// The square root, and NaN for a real `x` below 0. The branch cut is the real axis below 0.
Tensor sqrt(const Tensor& x, Out out = {});
/// 1 / sqrt(x). The branch cut is the real axis below 0.
Tensor rsqrt(const Tensor& x, Out out = {});
/// The inverse sine, in [-pi / 2, pi / 2], and NaN for a real `x` outside [-1, 1]. The branch cut is the real axis
/// beyond -1 and 1.
Tensor asin(const Tensor& x, Out out = {});
/// The inverse cosine, in [0, pi], and NaN for a real `x` outside [-1, 1]. The branch cut is the real axis beyond -1
/// and 1.
Tensor acos(const Tensor& x, Out out = {});
/// The inverse tangent, in [-pi / 2, pi / 2]. The branch cut is the imaginary axis beyond -i and i.
Tensor atan(const Tensor& x, Out out = {});
/// The inverse hyperbolic sine. The branch cut is the imaginary axis beyond -i and i.
Tensor asinh(const Tensor& x, Out out = {});
/// The inverse hyperbolic cosine, and NaN for a real `x` below 1. The branch cut is the real axis below 1.
Tensor acosh(const Tensor& x, Out out = {});
/// The inverse hyperbolic tangent, and NaN for a real `x` outside [-1, 1]. The branch cut is the real axis beyond -1
/// and 1.
Tensor atanh(const Tensor& x, Out out = {});

// Complex numbers are refused. Integers and bool give float32.

/// The error function.
Tensor erf(const Tensor& x, Out out = {});
/// 1 - erf(x), accurate for large `x`.
Tensor erfc(const Tensor& x, Out out = {});
/// The inverse of `erf`. It is infinite at -1 and 1, and NaN beyond them.
Tensor erfinv(const Tensor& x, Out out = {});
/// The angle of the point (x2, x1), in [-pi, pi].
Tensor atan2(const Tensor& x1, const Tensor& x2, Out out = {});
/// sqrt(x1^2 + x2^2), without its overflow or underflow. An infinity wins over NaN, and the gradient at the origin is
/// 0.
Tensor hypot(const Tensor& x1, const Tensor& x2, Out out = {});
/// log(exp(x1) + exp(x2)), without its overflow. Equal infinities share the gradient.
Tensor logaddexp(const Tensor& x1, const Tensor& x2, Out out = {});
/// The magnitude of `x1` with the sign of `x2`.
Tensor copysign(const Tensor& x1, const Tensor& x2, Out out = {});
/// The value of the dtype that follows `x1` on the way to `x2`, or `x2` if they are equal. Unless they are, the
/// gradient goes to `x1`.
Tensor nextafter(const Tensor& x1, const Tensor& x2, Out out = {});

// The dtype is kept, and the gradient is 0.

/// Rounds the real `x` down.
Tensor floor(const Tensor& x, Out out = {});
/// Rounds the real `x` up.
Tensor ceil(const Tensor& x, Out out = {});
/// Rounds the real `x` toward zero.
Tensor trunc(const Tensor& x, Out out = {});
/// Rounds to the nearest integer, with ties to even. Each part of a complex `x` is rounded by itself.
Tensor round(const Tensor& x, Out out = {});

}  // namespace onefold
