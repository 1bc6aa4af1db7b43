// Logic and bits
#pragma once

#include "onefold/tensor.h"

namespace onefold {

/// `x1` where `condition` is nonzero, and `x2` elsewhere. All three broadcast.
Tensor where(const Tensor& condition, const Tensor& x1, const Tensor& x2, Out out = {});

// It takes any dtype, and the result is bool.

/// Whether both are nonzero.
Tensor logical_and(const Tensor& x1, const Tensor& x2, Out out = {});
/// Whether either is nonzero.
Tensor logical_or(const Tensor& x1, const Tensor& x2, Out out = {});
/// Whether exactly one is nonzero.
Tensor logical_xor(const Tensor& x1, const Tensor& x2, Out out = {});
/// Whether `x` is zero.
Tensor logical_not(const Tensor& x, Out out = {});

// It takes integers or bool.

/// x1 & x2.
Tensor bitwise_and(const Tensor& x1, const Tensor& x2, Out out = {});
/// x1 | x2.
Tensor bitwise_or(const Tensor& x1, const Tensor& x2, Out out = {});
/// x1 ^ x2.
Tensor bitwise_xor(const Tensor& x1, const Tensor& x2, Out out = {});
/// ~x.
Tensor bitwise_invert(const Tensor& x, Out out = {});

// It takes integers. A count outside [0, bits) shifts every bit out.

/// x1 << x2.
Tensor bitwise_left_shift(const Tensor& x1, const Tensor& x2, Out out = {});
/// x1 >> x2, keeping the sign.
Tensor bitwise_right_shift(const Tensor& x1, const Tensor& x2, Out out = {});

// The result is bool.

/// Whether `x`, or either part of a complex `x`, is NaN.
Tensor isnan(const Tensor& x, Out out = {});
/// Whether `x`, or either part of a complex `x`, is inf or -inf.
Tensor isinf(const Tensor& x, Out out = {});
/// Whether `x` is neither infinite nor NaN.
Tensor isfinite(const Tensor& x, Out out = {});
/// Whether the sign bit of the real `x` is set, as it is in -0.0.
Tensor signbit(const Tensor& x, Out out = {});

inline Tensor operator~(const Tensor& x) { return bitwise_invert(x); }
inline Tensor operator&(const Tensor& x1, const Tensor& x2) { return bitwise_and(x1, x2); }
inline Tensor operator|(const Tensor& x1, const Tensor& x2) { return bitwise_or(x1, x2); }
inline Tensor operator^(const Tensor& x1, const Tensor& x2) { return bitwise_xor(x1, x2); }
inline Tensor operator<<(const Tensor& x1, const Tensor& x2) { return bitwise_left_shift(x1, x2); }
inline Tensor operator>>(const Tensor& x1, const Tensor& x2) { return bitwise_right_shift(x1, x2); }

}  // namespace onefold
