#pragma once

#include "onefold/tensor.h"

namespace onefold {

/// `x1` where `condition` is nonzero, and `x2` elsewhere. All three broadcast.
Tensor where(const Tensor& condition, const Tensor& x1, const Tensor& x2, Out out = {});

// Any dtype, with nonzero as true. The result is bool.
Tensor logical_and(const Tensor& x1, const Tensor& x2, Out out = {});
Tensor logical_or(const Tensor& x1, const Tensor& x2, Out out = {});
Tensor logical_xor(const Tensor& x1, const Tensor& x2, Out out = {});
Tensor logical_not(const Tensor& x, Out out = {});

// Integers or bool.
Tensor bitwise_and(const Tensor& x1, const Tensor& x2, Out out = {});
Tensor bitwise_or(const Tensor& x1, const Tensor& x2, Out out = {});
Tensor bitwise_xor(const Tensor& x1, const Tensor& x2, Out out = {});
Tensor bitwise_invert(const Tensor& x, Out out = {});

// Integers. A count outside [0, bits) shifts every bit out, and a right shift keeps the sign.
Tensor bitwise_left_shift(const Tensor& x1, const Tensor& x2, Out out = {});
Tensor bitwise_right_shift(const Tensor& x1, const Tensor& x2, Out out = {});

// Any dtype. The result is bool. A complex number is NaN or infinite if either part is.
Tensor isnan(const Tensor& x, Out out = {});
Tensor isinf(const Tensor& x, Out out = {});
Tensor isfinite(const Tensor& x, Out out = {});
/// Any real dtype.
Tensor signbit(const Tensor& x, Out out = {});

inline Tensor operator~(const Tensor& x) { return bitwise_invert(x); }
inline Tensor operator&(const Tensor& x1, const Tensor& x2) { return bitwise_and(x1, x2); }
inline Tensor operator|(const Tensor& x1, const Tensor& x2) { return bitwise_or(x1, x2); }
inline Tensor operator^(const Tensor& x1, const Tensor& x2) { return bitwise_xor(x1, x2); }
inline Tensor operator<<(const Tensor& x1, const Tensor& x2) { return bitwise_left_shift(x1, x2); }
inline Tensor operator>>(const Tensor& x1, const Tensor& x2) { return bitwise_right_shift(x1, x2); }

}  // namespace onefold
