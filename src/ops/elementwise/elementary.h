#pragma once

#include <array>
#include <span>
#include <string_view>

#include "ops/support/broadcasting.h"

// What the elementary functions share.
namespace onefold::ops {

/// The operator of one operand that turns integers into float32, and applies the formula for its kind. Without a
/// complex formula it refuses complex numbers.
Composite<Tensor(Tensor)> elementary(std::string_view name, UnaryFormula real, UnaryFormula complex = nullptr);

/// The gradient that passes back through a function with this derivative: `gradient * conj(slope)`.
Tensor chained(const Tensor& gradient, const Tensor& slope);

/// The composite that computes `value`, and whose derivative, real or holomorphic, is `slope`.
Composite<Tensor(Tensor)> analytic(UnaryFormula value, UnaryFormula slope);

/// `analytic`, as a formula.
template <UnaryFormula Value, UnaryFormula Slope>
Tensor with_slope(const Tensor& x) {
  static const auto op = analytic(Value, Slope);
  return op(x);
}

/// a * b + c, rounded once. `c` may be a number.
Tensor fused(const Tensor& a, const Tensor& b, const Tensor& c);

/// With at least two coefficients, from the highest power down.
Tensor polynomial(const Tensor& x, std::span<const double> coefficients);
/// With the coefficients for the dtype of `x`.
Tensor polynomial(const Tensor& x, std::initializer_list<double> for_float32,
                  std::initializer_list<double> for_float64);

/// A power of two. Magnitudes between it and its reciprocal have squares that neither overflow nor lose digits.
inline double square_limit(DType dtype) { return dtype == DType::float64 ? 0x1p400 : 0x1p50; }

/// The point (x * unit, y * unit), where the larger of x and y is safe to square.
struct ScaledPoint {
  Tensor x;
  Tensor y;
  Tensor unit;  ///< 1, or the square of `square_limit`, or its reciprocal.

  /// The distance from the origin over `unit`. It is infinite if a coordinate is, even if the other is NaN.
  Tensor length() const;
};
ScaledPoint scaled_point(const Tensor& x, const Tensor& y);

/// The point at distance 1 on the way to (x, y), which may be at infinity. The origin stays, and is flat.
std::array<Tensor, 2> direction(const Tensor& x, const Tensor& y);

}  // namespace onefold::ops
