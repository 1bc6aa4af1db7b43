#include "ops/elementwise/complex_math.h"

#include <cmath>
#include <numbers>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/math.h"
#include "ops/elementwise/elementary.h"

namespace onefold::ops {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

// ---- Exponentials

/// function(x) * factor, for a function that grows as e^x. It overflows only if the product does, and a factor of 0
/// gives 0 whatever x is.
Tensor grown(Tensor (*function)(const Tensor&, Out), const Tensor& x, const Tensor& factor) {
  const bool is_double = x.dtype() == DType::float64;
  const double limit = is_double ? 709 : 88;
  const double step = is_double ? 512 : 64;  // subtracts exactly, and twice makes up for the smallest factor
  Tensor rest = x;
  Tensor product = factor;
  for (int i = 0; i < 2; ++i) {
    product = where(rest > limit, product * std::exp(step), product);
    rest = where(rest > limit, rest - step, rest);
  }
  return where(factor == 0, factor, product * function(rest, {}));
}

/// The cosine of the imaginary part. If there is none, an infinite real part still makes the result infinite or 0.
Tensor cosine_of(const ComplexParts& z) { return where(isinf(z.real) & ~isfinite(z.imag), 1, cos(z.imag)); }

ComplexParts exp_of(const ComplexParts& z) {
  const auto& [a, b] = z;
  return {grown(exp, a, cosine_of(z)), where((a == -HUGE_VAL) & ~isfinite(b), 0, grown(exp, a, sin(b)))};
}

ComplexParts expm1_of(const ComplexParts& z) {
  const auto& [a, b] = z;
  const ComplexParts whole = exp_of(z);
  // Adding 0 gives the +0 that the standard asks for at -0.
  return {where(abs(a) < 1, expm1(a + 0) * cos(b) - 2 * square(sin(0.5 * b)), whole.real - 1), whole.imag};
}

/// sinh(x) * factor. At 0 it is 0 even if the factor is NaN.
Tensor sinh_times(const Tensor& x, const Tensor& factor) {
  return grown(sinh, abs(x), copysign(1, x) * where((x == 0) & isnan(factor), 0, factor));
}

ComplexParts sinh_of(const ComplexParts& z) {
  return {sinh_times(z.real, cosine_of(z)), grown(cosh, abs(z.real), sin(z.imag))};
}

ComplexParts cosh_of(const ComplexParts& z) {
  return {grown(cosh, abs(z.real), cosine_of(z)), sinh_times(z.real, sin(z.imag))};
}

ComplexParts tanh_of(const ComplexParts& z) {
  const auto& [a, b] = z;
  constexpr double saturated = 20;  // tanh is 1 from here on, and sinh(a)² is e^2|a| / 4
  const Tensor is_far = (abs(a) > saturated) & (isfinite(b) | isinf(a));
  const Tensor size = square(sinh(a)) + square(cos(b));
  const Tensor turn = sin(b) * cos(b);
  const Tensor decay = 2 * exp(-abs(a));
  return {where(is_far, copysign(1, a), where(a == 0, a, sinh(a) * cosh(a) / size)),
          where(isinf(a) | (b == 0), copysign(0, b), where(is_far, turn * decay * decay, turn / size))};
}

Tensor tanh_slope(const Tensor& z) {
  const Tensor a = parts_of(z).real;
  const Tensor is_flat = abs(a) > (a.dtype() == DType::float64 ? 400 : 60);  // past underflow, and short of overflow
  return where(is_flat, 0, square(1 / complex_cosh(where(is_flat, 0, z))));
}

// ---- Roots and logarithms

ComplexParts sqrt_of(const ComplexParts& z) {
  const auto& [a, b] = z;
  const ScaledPoint point = scaled_point(a, b);
  const Tensor larger = where(isinf(b), HUGE_VAL, sqrt(0.5 * (abs(point.x) + point.length())) * sqrt(point.unit));
  const Tensor smaller = where(isinf(b) | (larger == 0), larger, abs(b) / (2 * larger));
  return {where(a < 0, smaller, larger), copysign(where(a < 0, larger, smaller), b)};
}

Tensor sqrt_slope(const Tensor& z) { return 0.5 / complex_sqrt(z); }

/// x² + y² - 1 + `correction`, near the unit circle. The squares are carried with their rounding errors, and the
/// subtractions that cancel are exact.
Tensor beyond_unit_circle(const Tensor& x, const Tensor& y, const Tensor& correction) {
  const Tensor larger = maximum(abs(x), abs(y));
  const Tensor smaller = minimum(abs(x), abs(y));
  const Tensor p = square(larger);
  const Tensor q = square(smaller);
  const Tensor errors = fused(larger, larger, -p) + fused(smaller, smaller, -q);
  return where(p < 0.5, (p - 0.5) + (q - 0.5), (p - 1) + q) + (errors + correction);
}

/// log(sqrt(x² + y² + correction)), where the correction matters only near the unit circle.
Tensor log_of_length(const Tensor& x, const Tensor& y, const Tensor& correction) {
  const ScaledPoint point = scaled_point(x, y);
  const Tensor length = point.length();
  const double log_of_unit = 2 * std::log(square_limit(x.dtype()));
  const Tensor far = log(length) + sign(point.unit - 1) * log_of_unit;
  const Tensor is_near = (point.unit == 1) & (length > 0.7) & (length < 2);
  return where(is_near, 0.5 * log1p(beyond_unit_circle(x, y, correction)), far);
}

ComplexParts log_of(const ComplexParts& z) { return {log_of_length(z.real, z.imag, 0), atan2(z.imag, z.real)}; }

ComplexParts log1p_of(const ComplexParts& z) {
  const Tensor sum = 1 + z.real;
  const Tensor lost = z.real - (sum - 1);
  return {log_of_length(sum, z.imag, lost * (2 * sum + lost)), atan2(z.imag, sum)};
}

Tensor log_slope(const Tensor& z) { return 1 / z; }
Tensor log1p_slope(const Tensor& z) { return 1 / (1 + z); }

Tensor pow_value(const Tensor& base, const Tensor& exponent) {
  const Tensor vanishes = (base == 0) & (parts_of(exponent).real > 0);
  return where(exponent == 0, 1, where(vanishes, 0, complex_exp(exponent * complex_log(base))));
}

Tensors pow_rule(const Tensor& gradient, const Tensor& power, const Tensor& base, const Tensor& exponent) {
  const Tensor is_flat = (base == 0) & (exponent == 0);
  const Tensor vanishes = (base == 0) & (parts_of(exponent).real >= 0);
  return {chained(gradient, exponent * complex_pow(where(is_flat, 1, base), exponent - 1)),
          chained(gradient, power * complex_log(where(vanishes, 1, base)))};
}

// ---- Inverse trigonometric functions

/// What asin, acos and acosh are made of, for z moved to the upper half-plane.
struct Arc {
  Tensor along;   ///< The real part of z,
  Tensor across;  ///< and that of sqrt(1 - z²), in the same unit.
  Tensor height;  ///< The imaginary part of asin(z).
};

/// Works from sqrt(1 - z) and sqrt(1 + z), whose products have no terms that cancel.
Arc arc_of(const ComplexParts& z) {
  // Far out, dividing z by 4 lowers the height by log(4) and changes no angle. It keeps the products in range.
  const Tensor is_far = maximum(abs(z.real), abs(z.imag)) > square_limit(z.real.dtype());
  const Tensor a = where(is_far, 0.25 * z.real, z.real);
  const Tensor b = abs(where(is_far, 0.25 * z.imag, z.imag));
  const ComplexParts left = sqrt_of({1 - a, b});
  const ComplexParts right = sqrt_of({1 + a, b});
  const Tensor across = left.real * right.real + left.imag * right.imag;
  const Tensor height = asinh(left.real * right.imag + left.imag * right.real);
  const Tensor is_infinite = isinf(a) | isinf(b);
  return {.along = a,
          .across = where(a == 0, 1, where(is_infinite, b, across)),
          .height = where(is_infinite, HUGE_VAL, where(is_far, height + 2 * ln2, height))};
}

ComplexParts asin_of(const ComplexParts& z) {
  const auto [along, across, height] = arc_of(z);
  return {atan2(along, across), copysign(height, z.imag)};
}

ComplexParts acos_of(const ComplexParts& z) {
  const auto [along, across, height] = arc_of(z);
  return {atan2(across, along), -copysign(height, z.imag)};
}

ComplexParts acosh_of(const ComplexParts& z) {
  const auto [along, across, height] = arc_of(z);
  return {height, copysign(atan2(across, along), z.imag)};
}

// These shift the real part alone, since complex addition would lose the sign of a zero, and with it the side of a cut.
Tensor asin_slope(const Tensor& z) {
  const auto [a, b] = parts_of(z);
  return 1 / complex_sqrt(joined({1 - a, -b})) / complex_sqrt(joined({1 + a, b}));
}

Tensor acos_slope(const Tensor& z) { return -asin_slope(z); }

Tensor acosh_slope(const Tensor& z) {
  const auto [a, b] = parts_of(z);
  return 1 / complex_sqrt(joined({a - 1, b})) / complex_sqrt(joined({a + 1, b}));
}

ComplexParts atanh_of(const ComplexParts& z) {
  const Tensor a = abs(z.real);
  const Tensor b = abs(z.imag);
  const double limit = square_limit(a.dtype());
  // Beside the pole the square of b underflows, and far out the function is 1 / z + i pi / 2.
  const Tensor is_at_pole = (a == 1) & (b < 1 / limit);
  const Tensor is_infinite = isinf(a) | isinf(b);
  const Tensor is_far = (a > limit) | (b > limit);
  const ScaledPoint point = scaled_point(a, b);
  const Tensor far = point.x / (square(point.x) + square(point.y)) / point.unit;
  const Tensor near = where(is_at_pole, 0.5 * (ln2 - log(b)), 0.25 * log1p(4 * a / (square(1 - a) + square(b))));
  const Tensor angle = 0.5 * atan2(2 * b, (1 - a) * (1 + a) - square(b));
  const Tensor is_upright = isinf(b) | (is_far & ~isnan(a) & ~isnan(b));
  return {copysign(where(is_infinite | (a == 0), 0, where(is_far, far, near)), z.real),
          copysign(where(is_upright, pi / 2, angle), z.imag)};
}

Tensor atanh_slope(const Tensor& z) { return 1 / (1 - z) / (1 + z); }

}  // namespace

Tensor complex_abs(const Tensor& z) {
  const auto [a, b] = parts_of(z);
  return hypot(a, b);
}

Tensor complex_sign(const Tensor& z) {
  const auto [a, b] = parts_of(z);
  const auto [x, y] = direction(a, b);
  return joined({x, y});
}

Tensor complex_sqrt(const Tensor& z) { return with_slope<on_parts<sqrt_of>, sqrt_slope>(z); }

Tensor complex_pow(const Tensor& base, const Tensor& exponent) {
  static const Composite op("complex_pow", pow_value, pow_rule);
  return op(base, exponent);
}

Tensor complex_exp(const Tensor& z) { return with_slope<on_parts<exp_of>, complex_exp>(z); }
Tensor complex_expm1(const Tensor& z) { return with_slope<on_parts<expm1_of>, complex_exp>(z); }
Tensor complex_sinh(const Tensor& z) { return with_slope<on_parts<sinh_of>, complex_cosh>(z); }
Tensor complex_cosh(const Tensor& z) { return with_slope<on_parts<cosh_of>, complex_sinh>(z); }
Tensor complex_tanh(const Tensor& z) { return with_slope<on_parts<tanh_of>, tanh_slope>(z); }

Tensor complex_log(const Tensor& z) { return with_slope<on_parts<log_of>, log_slope>(z); }
Tensor complex_log1p(const Tensor& z) { return with_slope<on_parts<log1p_of>, log1p_slope>(z); }
Tensor complex_asin(const Tensor& z) { return with_slope<on_parts<asin_of>, asin_slope>(z); }
Tensor complex_acos(const Tensor& z) { return with_slope<on_parts<acos_of>, acos_slope>(z); }
Tensor complex_acosh(const Tensor& z) { return with_slope<on_parts<acosh_of>, acosh_slope>(z); }
Tensor complex_atanh(const Tensor& z) { return with_slope<on_parts<atanh_of>, atanh_slope>(z); }

}  // namespace onefold::ops
