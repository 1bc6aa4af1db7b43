// Special functions
#pragma once

#include <cstdint>

#include "onefold/tensor.h"

// It works on each element. Integers and bool give float32, and complex numbers are refused.
namespace onefold {

/// log |gamma(x)|, which is infinite at 0 and the negative integers.
Tensor lgamma(const Tensor& x, Out out = {});
/// The derivative of `lgamma`. It is -inf at 0, inf at -0, and NaN at the negative integers.
Tensor digamma(const Tensor& x, Out out = {});
/// Derivative `n` of `digamma`, for `n` from 0 to 1000. From 1 on, it is inf at 0 and the negative integers if `n` is
/// odd, and -inf if `n` is even.
Tensor polygamma(std::int64_t n, const Tensor& x, Out out = {});

/// The regularised lower incomplete gamma function: the integral of t^(a - 1) exp(-t) from 0 to `x`, over gamma(a). It
/// is NaN if an operand is negative, or if both are 0 or both infinite. They broadcast, and both have gradients.
Tensor gammainc(const Tensor& a, const Tensor& x, Out out = {});
/// 1 - gammainc(a, x), accurate where that is small.
Tensor gammaincc(const Tensor& a, const Tensor& x, Out out = {});

/// The modified Bessel function of the first kind, of order 0.
Tensor i0(const Tensor& x, Out out = {});
/// exp(-|x|) i0(x), which does not overflow.
Tensor i0e(const Tensor& x, Out out = {});
/// The modified Bessel function of the first kind, of order 1.
Tensor i1(const Tensor& x, Out out = {});
/// exp(-|x|) i1(x), which does not overflow.
Tensor i1e(const Tensor& x, Out out = {});

/// exp(x^2) erfc(x), which does not underflow.
Tensor erfcx(const Tensor& x, Out out = {});
/// The probability that a standard normal variable is at most `x`.
Tensor ndtr(const Tensor& x, Out out = {});
/// log(ndtr(x)), accurate in both tails.
Tensor log_ndtr(const Tensor& x, Out out = {});
/// The inverse of `ndtr`. It is infinite at 0 and 1, and NaN beyond them.
Tensor ndtri(const Tensor& x, Out out = {});

/// log(x / (1 - x)), the inverse of `sigmoid`. It is infinite at 0 and 1, and NaN beyond them.
Tensor logit(const Tensor& x, Out out = {});
/// x1 * log(x2), but 0 where `x1` is 0, unless `x2` is NaN. The operands broadcast.
Tensor xlogy(const Tensor& x1, const Tensor& x2, Out out = {});

}  // namespace onefold
