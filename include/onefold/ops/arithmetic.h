// Arithmetic
#pragma once

#include <cstdint>

#include "onefold/tensor.h"

namespace onefold {

// The operands are promoted to one dtype, and broadcast. The one of lower rank is aligned at the right when `axis` is
// -1, and otherwise starts at `axis` of the other. A number takes the dtype that a tensor of its kind computes in, and
// an integer that does not fit there is an error. Integers wrap.

/// x1 + x2.
Tensor add(const Tensor& x1, const Tensor& x2, /*keywords*/ std::int64_t axis = -1, Out out = {});
/// x1 - x2.
Tensor subtract(const Tensor& x1, const Tensor& x2, /*keywords*/ std::int64_t axis = -1, Out out = {});
/// x1 * x2.
Tensor multiply(const Tensor& x1, const Tensor& x2, /*keywords*/ std::int64_t axis = -1, Out out = {});
/// x1 / x2. Integers give float32.
Tensor divide(const Tensor& x1, const Tensor& x2, /*keywords*/ std::int64_t axis = -1, Out out = {});
/// The floor of the exact quotient, and `floor(x1 / x2)` where an operand is infinite. Integer division by zero is an
/// error, and so is a complex operand.
Tensor floor_divide(const Tensor& x1, const Tensor& x2, /*keywords*/ std::int64_t axis = -1, Out out = {});
/// x1 modulo x2, exactly, with the sign of `x2`. Integer division by zero is an error, and so is a complex operand.
Tensor remainder(const Tensor& x1, const Tensor& x2, /*keywords*/ std::int64_t axis = -1, Out out = {});
/// The larger of two real operands. NaN propagates, and ties share the gradient.
Tensor maximum(const Tensor& x1, const Tensor& x2, /*keywords*/ std::int64_t axis = -1, Out out = {});
/// The smaller of two real operands. NaN propagates, and ties share the gradient.
Tensor minimum(const Tensor& x1, const Tensor& x2, /*keywords*/ std::int64_t axis = -1, Out out = {});
/// x1 to the power x2. Integer powers are exact, and a negative integer exponent of an integer is an error. A complex
/// power is `exp(x2 * log(x1))`, but 1 for an exponent of 0, and 0 for a base of 0 if the exponent's real part is
/// positive. For a plain integer from -100 to 100 it is a product of `x1` or of its reciprocal.
Tensor pow(const Tensor& x1, const Tensor& x2, /*keywords*/ std::int64_t axis = -1, Out out = {});

// It works on each element by itself.

/// -x. Integers wrap.
Tensor negative(const Tensor& x, Out out = {});
/// +x, as a new tensor.
Tensor positive(const Tensor& x, Out out = {});
/// The magnitude of `x`, which is real for a complex `x`. The gradient at 0 is 0.
Tensor abs(const Tensor& x, Out out = {});
/// -1, 0 or 1, and NaN for NaN. For a complex number other than 0 it is `x / abs(x)`, or the limit of that.
Tensor sign(const Tensor& x, Out out = {});
/// x * x. Integers wrap.
Tensor square(const Tensor& x, Out out = {});
/// 1 / x. Integers give float32.
Tensor reciprocal(const Tensor& x, Out out = {});
/// The real `x` held between the bounds that are given, in the dtype of `x` unless a bound is of a higher kind. NaN
/// propagates. Where `x` equals a bound, the gradient goes to `x`.
Tensor clip(const Tensor& x, const Tensor& min = {}, const Tensor& max = {}, Out out = {});

inline Tensor operator-(const Tensor& x) { return negative(x); }
inline Tensor operator+(const Tensor& x1, const Tensor& x2) { return add(x1, x2); }
inline Tensor operator-(const Tensor& x1, const Tensor& x2) { return subtract(x1, x2); }
inline Tensor operator*(const Tensor& x1, const Tensor& x2) { return multiply(x1, x2); }
inline Tensor operator/(const Tensor& x1, const Tensor& x2) { return divide(x1, x2); }
inline Tensor operator%(const Tensor& x1, const Tensor& x2) { return remainder(x1, x2); }

// These write to the memory of `x1`, which every handle to it sees.
inline Tensor& operator+=(Tensor& x1, const Tensor& x2) { return x1 = add(x1, x2, -1, into(x1)); }
inline Tensor& operator-=(Tensor& x1, const Tensor& x2) { return x1 = subtract(x1, x2, -1, into(x1)); }
inline Tensor& operator*=(Tensor& x1, const Tensor& x2) { return x1 = multiply(x1, x2, -1, into(x1)); }
inline Tensor& operator/=(Tensor& x1, const Tensor& x2) { return x1 = divide(x1, x2, -1, into(x1)); }
inline Tensor& operator%=(Tensor& x1, const Tensor& x2) { return x1 = remainder(x1, x2, -1, into(x1)); }

}  // namespace onefold
