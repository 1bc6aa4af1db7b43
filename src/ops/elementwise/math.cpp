#include "onefold/ops/math.h"

#include <cmath>
#include <numbers>

#include "onefold/ops/activation.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/logic.h"
#include "ops/elementwise/complex_math.h"
#include "ops/elementwise/elementary.h"
#include "ops/support/accumulation.h"
#include "ops/support/sampling.h"

namespace onefold {

using namespace ops;

namespace {

using std::numbers::log10e;
using std::numbers::log2e;

/// The signed integer dtype of the same width.
DType bits_dtype(DType dtype) {
  if (is_half(dtype)) return DType::int16;
  return dtype == DType::float32 ? DType::int32 : DType::int64;
}

/// log(x) as exponent * log(2) + rest.
struct SplitLogarithm {
  Tensor exponent;
  Tensor rest;  ///< Within log(2) / 2 of 0, unless the logarithm is not finite.
};

SplitLogarithm split_logarithm(const Tensor& input) {
  const Tensor x = working(input);
  const bool is_double = x.dtype() == DType::float64;
  const int fraction_bits = is_double ? 52 : 23;
  const std::int64_t bits_of_root_half = is_double ? 0x3fe6a09e667f3bcd : 0x3f3504f3;
  constexpr int lift = 60;  // makes any subnormal normal
  const Tensor is_small = x < 0x1p-100;
  const Tensor bits = primitive::bitcast(where(is_small, x * std::ldexp(1.0, lift), x), bits_dtype(x.dtype()));
  const Tensor shift = (bits - bits_of_root_half) >> fraction_bits;
  const Tensor near_one = primitive::bitcast(bits - (shift << fraction_bits), x.dtype());
  const Tensor exponent = convert(shift, x.dtype());
  return {.exponent = where(is_small, exponent - lift, exponent),
          .rest = log(where((x > 0) & isfinite(x), near_one, x))};
}

Tensor log2_value(const Tensor& x) {
  const auto [exponent, rest] = split_logarithm(x);
  return convert(exponent + rest * log2e, x.dtype());
}

Tensor log10_value(const Tensor& x) {
  // log10(2) in two parts, of which the first is short enough to multiply exactly.
  constexpr double high = 0x1.344p-2;
  constexpr double low = 4.6050389811952137e-6;
  const auto [exponent, rest] = split_logarithm(x);
  return convert(exponent * high + (exponent * low + rest * log10e), x.dtype());
}

Tensor log2_slope(const Tensor& x) { return log2e / x; }
Tensor log10_slope(const Tensor& x) { return log10e / x; }

/// Scales each part, since a complex product would make NaN of an infinite one.
Tensor complex_log_times(const Tensor& z, double factor) {
  const auto [size, angle] = parts_of(complex_log(z));
  return joined({size * factor, angle * factor});
}

/// a - b, but 0 for equal infinities.
Tensor gap(const Tensor& a, const Tensor& b) { return where(isinf(a) & (a == b), 0, a - b); }

Tensor log_of_sum(const Tensor& a, const Tensor& b) {
  static const Composite op(
      "log_of_sum", [](const Tensor& a, const Tensor& b) { return maximum(a, b) + log1p(exp(-abs(gap(a, b)))); },
      [](const Tensor& gradient, const Tensor&, const Tensor& a, const Tensor& b) {
        return Tensors{gradient * sigmoid(gap(a, b)), gradient * sigmoid(-gap(a, b))};
      });
  return op(a, b);
}

Tensor distance(const Tensor& a, const Tensor& b) {
  static const Composite op(
      "distance",
      [](const Tensor& a, const Tensor& b) {
        const ScaledPoint point = scaled_point(a, b);
        return point.length() * point.unit;
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& a, const Tensor& b) {
        const auto [x, y] = direction(a, b);
        return Tensors{gradient * x, gradient * y};
      });
  return op(a, b);
}

Tensor neighbour_value(const Tensor& x1, const Tensor& x2) {
  const DType dtype = x1.dtype();
  // Exact casts, since a half value may be held as float32.
  const Tensor from = primitive::cast(x1, dtype);
  const Tensor toward = primitive::cast(x2, dtype);
  const Tensor bits = primitive::bitcast(where(from == 0, copysign(0, toward), from), bits_dtype(dtype));
  const Tensor grows = (from == 0) | ((toward > from) == (from > 0));
  const Tensor next = primitive::bitcast(where(grows, bits + 1, bits - 1), dtype);
  return where(isnan(from) | isnan(toward), NAN, where(from == toward, toward, next));
}

Tensor neighbour(const Tensor& from, const Tensor& toward) {
  static const Composite op("neighbour", neighbour_value,
                            [](const Tensor& gradient, const Tensor&, const Tensor& from, const Tensor& toward) {
                              return Tensors{where(from == toward, 0, gradient), {}};
                            });
  return op(from, toward);
}

/// Leaves bool and integers as they are, and rounds each part of a complex number if `domain` has them.
auto rounding(std::string name, UnaryFormula formula, Domain domain = Domain::numeric) {
  return Composite(std::move(name), keeping_numbers([=](const Tensor& input) {
                     const Tensor x = convert(input, input.dtype() == DType::bool_ ? Domain::any : domain);
                     if (!is_complex(x.dtype())) return is_floating(x.dtype()) ? stop_gradient(formula(x)) : x;
                     const auto [a, b] = parts_of(x);
                     return stop_gradient(joined({formula(a), formula(b)}));
                   }));
}

Tensor reciprocal_root(const Tensor& x) { return 1 / sqrt(x); }

/// The slope of erfinv where its value is `y`.
Tensor erfinv_slope(const Tensor& y) { return exp(square(y)) * (0.5 / std::numbers::inv_sqrtpi); }

/// Winitzki's approximation, which is right to about 0.2%.
Tensor rough_erfinv(const Tensor& a) {
  constexpr double shape = 0.147;
  const Tensor w = maximum(-log((1 - a) * (1 + a)), 0);
  const Tensor t = 2 * std::numbers::inv_pi / shape - 0.5 * w;
  const Tensor scaled = w * (1 / shape);
  return sqrt(scaled / (sqrt(square(t) + scaled) + t));
}

Tensor erfinv_value(const Tensor& input) {
  const Tensor x = convert(input, Domain::floating);
  const Tensor a = abs(x);
  Tensor y = rough_erfinv(a);
  // Each of Halley's steps triples the digits. Near 1, only erfc has any left for the residual.
  for (int step = x.dtype() == DType::float64 ? 3 : 2; step > 0; --step) {
    const Tensor change = where(a < 0.75, erf(y) - a, (1 - a) - erfc(y)) * erfinv_slope(y);
    y = y - change / (1 + y * change);
  }
  return copysign(where(a == 1, HUGE_VAL, y), x);
}

}  // namespace

Tensor exp(const Tensor& x, Out out) {
  static const auto op = elementary("exp", of_one<Primitive::exp>, complex_exp);
  return op(x, out);
}

Tensor expm1(const Tensor& x, Out out) {
  static const auto op = elementary("expm1", of_one<Primitive::expm1>, complex_expm1);
  return op(x, out);
}

Tensor log(const Tensor& x, Out out) {
  static const auto op = elementary("log", of_one<Primitive::log>, complex_log);
  return op(x, out);
}

Tensor log1p(const Tensor& x, Out out) {
  static const auto op = elementary("log1p", of_one<Primitive::log1p>, complex_log1p);
  return op(x, out);
}

Tensor log2(const Tensor& x, Out out) {
  static const auto op = elementary("log2", with_slope<log2_value, log2_slope>,
                                    [](const Tensor& z) { return complex_log_times(z, log2e); });
  return op(x, out);
}

Tensor log10(const Tensor& x, Out out) {
  static const auto op = elementary("log10", with_slope<log10_value, log10_slope>,
                                    [](const Tensor& z) { return complex_log_times(z, log10e); });
  return op(x, out);
}

Tensor logaddexp(const Tensor& x1, const Tensor& x2, Out out) {
  static const Binary op("logaddexp", Domain::floating, log_of_sum);
  return op(x1, x2, -1, out);
}

Tensor sqrt(const Tensor& x, Out out) {
  static const auto op = elementary("sqrt", of_one<Primitive::sqrt>, complex_sqrt);
  return op(x, out);
}

Tensor rsqrt(const Tensor& x, Out out) {
  static const auto op = elementary("rsqrt", reciprocal_root, reciprocal_root);
  return op(x, out);
}

Tensor hypot(const Tensor& x1, const Tensor& x2, Out out) {
  static const Binary op("hypot", Domain::floating, distance);
  return op(x1, x2, -1, out);
}

Tensor erf(const Tensor& x, Out out) {
  static const auto op = elementary("erf", of_one<Primitive::erf>);
  return op(x, out);
}

Tensor erfc(const Tensor& x, Out out) {
  static const auto op = elementary("erfc", of_one<Primitive::erfc>);
  return op(x, out);
}

Tensor erfinv(const Tensor& x, Out out) {
  static const Composite op(
      "erfinv", keeping_numbers(erfinv_value),
      [](const Tensor& gradient, const Tensor& y, const Tensor&) { return Tensors{gradient * erfinv_slope(y)}; });
  return op(x, out);
}

Tensor copysign(const Tensor& x1, const Tensor& x2, Out out) {
  static const Binary op("copysign", Domain::floating, of_two<Primitive::copysign>);
  return op(x1, x2, -1, out);
}

Tensor nextafter(const Tensor& x1, const Tensor& x2, Out out) {
  static const Binary op("nextafter", Domain::floating, neighbour);
  return op(x1, x2, -1, out);
}

Tensor floor(const Tensor& x, Out out) {
  static const auto op = rounding("floor", of_one<Primitive::floor>);
  return op(x, out);
}

Tensor ceil(const Tensor& x, Out out) {
  static const auto op = rounding("ceil", [](const Tensor& x) { return -floor(-x); });
  return op(x, out);
}

Tensor trunc(const Tensor& x, Out out) {
  static const auto op = rounding("trunc", [](const Tensor& x) { return copysign(floor(abs(x)), x); });
  return op(x, out);
}

Tensor round(const Tensor& x, Out out) {
  static const auto op = rounding("round", of_one<Primitive::round>, Domain::complex_numeric);
  return op(x, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  for (const char* name : {"log", "log2", "log10", "rsqrt"}) sample(name, {above_zero}, each_rounded);
  sample("log1p", {{-0.875, 4}}, each_rounded);
  sample("sqrt", {above_zero}, each);
  for (const char* name : {"erf", "erfc"}) sample(name, {small}, {.ulps = 16, .elementwise = true});
  sample("erfinv", {{-0.99, 0.99}}, each_rounded);
  sample("hypot", {wide, wide}, each_rounded);
  sample("logaddexp", {wide, wide}, {.ulps = 8, .scale = ErrorScale::largest, .elementwise = true});
  sample("copysign", {wide, small}, each);
  sample("nextafter", {wide, wide}, each);
  for (const char* name : {"floor", "ceil", "trunc", "round"}) sample(name, {wide}, each);
});

}  // namespace onefold::sampling
