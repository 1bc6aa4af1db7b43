#pragma once

#include "ops/elementwise/elementary.h"
#include "ops/support/accumulation.h"

// What the special functions share. A kernel has no branches, so each function computes all its ranges and selects one.
// The tables of coefficients are weighted minimax fits, each of the function that its comment names.
namespace onefold::ops {

/// `Formula`, which sees only float32 and float64.
template <UnaryFormula Formula>
Tensor in_working_dtype(const Tensor& x) {
  return convert(Formula(working(x)), x.dtype());
}

/// The one for the dtype of `x`.
template <class T>
T by_precision(const Tensor& x, T for_float32, T for_float64) {
  return x.dtype() == DType::float64 ? for_float64 : for_float32;
}

/// From here on, the gamma functions follow Stirling's formula.
inline constexpr double stirling_start = 3.5;

/// lgamma(x) - ((x - 1/2) log(x) - x + log(2 pi) / 2), from `stirling_start` on.
Tensor stirling_remainder(const Tensor& x);
/// lgamma(1 + x), accurate near 0, for `x` from 0 to below `stirling_start`.
Tensor lgamma1p(const Tensor& x);

}  // namespace onefold::ops
