#pragma once

#include <optional>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/complex.h"
#include "onefold/ops/logic.h"

// What keeps sums of many terms, and of squares, from drifting or leaving the range of their dtype. Axes are
// normalised, and stay in the results with size 1. Values may be complex, while units and factors are real.
namespace onefold::ops {

/// A dtype that holds the square of any value of `dtype`, with digits to spare.
std::optional<DType> wider_dtype(DType dtype);
/// `x` in the wider dtype. If there is none, it is at least float32.
Tensor widened(const Tensor& x);
/// `x` in the dtype that it is computed in: float32 for what is narrower or not floating-point, and otherwise its own.
Tensor working(const Tensor& x);

/// The dtype that sums and products of bool or integers give.
inline DType widest_integer(DType dtype) { return is_unsigned(dtype) ? DType::uint64 : DType::int64; }

/// `sums(x)`, which is linear, with real weights, and works on `widened(x)`. Partial sums do not overflow where the
/// result fits.
template <class Sums>
Tensor without_overflow(const Tensor& x, const Sums& sums) {
  if (is_complex(x.dtype())) return complex(without_overflow(real(x), sums), without_overflow(imag(x), sums));
  Tensor plain = sums(x);
  if (wider_dtype(x.dtype())) return plain;
  constexpr double headroom = 0x1p64;
  return where(isfinite(plain), plain, sums(widened(x) * (1 / headroom)) * headroom);
}

/// The sum of `widened(x)`.
Tensor wide_sum(const Tensor& x, const Dims& axes);
/// The mean of `widened(x)`.
Tensor wide_mean(const Tensor& x, const Dims& axes);

/// |x|^2, which is real.
Tensor squared_magnitude(const Tensor& x);

/// `values * unit`, where the squares of `widened(values)` are safe to sum.
struct Scaled {
  Tensor values;
  Tensor unit;  ///< A power of two for each row, and a constant to gradients.
};
/// The unit is 1 if there is a wider dtype, and otherwise near the largest of `floor` and the row's magnitudes.
Scaled in_safe_range(const Tensor& x, const Dims& axes, const Tensor& floor = 0);

/// The sum of the squared magnitudes, as `values * unit * unit`. It has no gradient, and takes one pass in float64.
Scaled sum_of_squares(const Tensor& x, const Dims& axes);

/// `widened(x)` less its mean. Equal elements give exactly 0.
Tensor centered(const Tensor& x, const Dims& axes);

/// A power of two, which leaves the rest of `factor` well inside the range of float32. It is 1 for all but extremes.
Tensor extreme_part(const Tensor& factor);
/// `x * factor` in the dtype of `x`, for a factor of the wider dtype that may not fit there.
Tensor times(const Tensor& x, const Tensor& factor);

/// `function(x)`, but 0 where `x` is 0, with gradients that are 0 there too rather than NaN.
template <class Function>
Tensor unless_zero(const Tensor& x, const Function& function) {
  return where(x == 0, 0, function(where(x == 0, 1, x)));
}

/// The result of a reduction over `axes`: without them unless `keepdims`.
Tensor reduced(const Tensor& kept, const Dims& axes, bool keepdims);
/// Throws if `axes` span no elements.
void check_not_empty(const Tensor& x, const Dims& axes);

}  // namespace onefold::ops
