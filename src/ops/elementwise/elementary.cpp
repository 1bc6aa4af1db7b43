#include "ops/elementwise/elementary.h"

#include <cmath>
#include <span>
#include <string>
#include <utility>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/math.h"
#include "ops/elementwise/complex_math.h"

namespace onefold::ops {

Composite<Tensor(Tensor)> elementary(std::string_view name, UnaryFormula real, UnaryFormula complex) {
  return {std::string(name), [=](const Tensor& input) {
            const Tensor x = convert(
                input, operand_dtype({input}, complex != nullptr ? Domain::complex_floating : Domain::floating));
            return number_if_all_are({input}, (complex != nullptr && is_complex(x.dtype()) ? complex : real)(x));
          }};
}

Tensor chained(const Tensor& gradient, const Tensor& slope) {
  if (!is_complex(slope.dtype())) return gradient * slope;
  const auto [real, imag] = parts_of(slope);
  return gradient * joined({real, -imag});
}

Composite<Tensor(Tensor)> analytic(UnaryFormula value, UnaryFormula slope) {
  return {"analytic", value, [slope](const Tensor& gradient, const Tensor&, const Tensor& x) {
            return Tensors{chained(gradient, slope(x))};
          }};
}

Tensor fused(const Tensor& a, const Tensor& b, const Tensor& c) {
  return primitive::elementwise(Primitive::fma, {a, b, stretched(convert(c, a.dtype()), a.shape())});
}

Tensor polynomial(const Tensor& x, std::span<const double> coefficients) {
  Tensor sum = coefficients[0];
  std::span<const double> rest = coefficients.subspan(1);
  // The even and the odd powers make two chains of half the latency. The last steps decide the error, and stay plain.
  constexpr std::size_t many_steps = 10;
  constexpr std::size_t plain_steps = 2;
  if (rest.size() >= many_steps) {
    const Tensor squared = square(x);
    Tensor other = rest[0];
    for (rest = rest.subspan(1); rest.size() > plain_steps; rest = rest.subspan(1)) {
      sum = std::exchange(other, sum * squared + rest[0]);
    }
    sum = sum * x + other;
  }
  for (const double coefficient : rest) sum = sum * x + coefficient;
  return sum;
}

Tensor polynomial(const Tensor& x, std::initializer_list<double> for_float32,
                  std::initializer_list<double> for_float64) {
  return polynomial(x, x.dtype() == DType::float64 ? for_float64 : for_float32);
}

Tensor ScaledPoint::length() const { return where(isinf(x) | isinf(y), HUGE_VAL, sqrt(square(x) + square(y))); }

ScaledPoint scaled_point(const Tensor& x, const Tensor& y) {
  const double limit = square_limit(x.dtype());
  const Tensor size = maximum(abs(x), abs(y));
  const auto factor = [&](double if_large) {
    return where(size > limit, if_large, where(size < 1 / limit, 1 / if_large, convert(1, x.dtype())));
  };
  const Tensor scale = factor(1 / (limit * limit));
  return {.x = x * scale, .y = y * scale, .unit = factor(limit * limit)};
}

std::array<Tensor, 2> direction(const Tensor& x, const Tensor& y) {
  const Tensor at_infinity = isinf(x) | isinf(y);
  const auto finite = [&](const Tensor& v) {
    return where(at_infinity & ~isnan(v), copysign(convert(isinf(v), v.dtype()), v), v);
  };
  const ScaledPoint point = scaled_point(finite(x), finite(y));
  const Tensor at_origin = (x == 0) & (y == 0);
  const Tensor length = sqrt(where(at_origin, 1, square(point.x) + square(point.y)));
  // Scaling down comes last, since it may take the smaller coordinate out of range.
  const Tensor is_large = point.unit > 1;
  const auto over_length = [&](const Tensor& plain, const Tensor& scaled) {
    const Tensor quotient = where(is_large, plain, scaled) / length;
    return where(at_origin, 0, where(is_large, quotient * std::pow(square_limit(x.dtype()), -2), quotient));
  };
  return {over_length(finite(x), point.x), over_length(finite(y), point.y)};
}

}  // namespace onefold::ops
