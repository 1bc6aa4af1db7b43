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

/// The fields of float32 or float64.
struct Format {
  int fraction_bits;
  std::int64_t bias;

  explicit Format(DType dtype)
      : fraction_bits(dtype == DType::float64 ? 52 : 23), bias(dtype == DType::float64 ? 1023 : 127) {}

  /// The bits that have `field` as their exponent.
  std::int64_t with_exponent(std::int64_t field) const { return field << fraction_bits; }
};

Tensor bits_in(const Tensor& x) { return primitive::bitcast(x, bits_dtype(x.dtype())); }

/// log(x) as exponent * log(2) + rest.
struct SplitLogarithm {
  Tensor exponent;
  Tensor rest;  ///< Within log(2) / 2 of 0, unless x is at an end of the range, where the exponent outweighs it.
};

SplitLogarithm split_logarithm(const Tensor& input) {
  const Tensor x = working(input);
  const Format format(x.dtype());
  const double step = std::ldexp(1.0, format.fraction_bits);
  // This carries into the exponent from sqrt(2) on.
  const auto carry = static_cast<std::int64_t>((2 - std::numbers::sqrt2) * step);
  const Tensor field = (bits_in(x) + carry) & format.with_exponent(2 * format.bias + 1);
  const Tensor scale =
      format.with_exponent(2 * format.bias) - minimum(field, format.with_exponent(2 * format.bias - 1));
  return {.exponent = convert(scale, x.dtype()) * (-1 / step) + format.bias,
          .rest = log(x * primitive::bitcast(scale, x.dtype()))};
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

/// A power of two brings the larger operand near 1. Its exponent is a multiple of 4, which keeps it a normal number.
Tensor distance_value(const Tensor& x1, const Tensor& x2) {
  const Tensor a = abs(working(x1));
  const Tensor b = abs(working(x2));
  const Format format(a.dtype());
  const Tensor field = maximum(bits_in(a), bits_in(b)) & format.with_exponent(2 * format.bias - 2);
  const Tensor scale = primitive::bitcast(format.with_exponent(2 * format.bias - 1) - field, a.dtype());
  const Tensor unit = primitive::bitcast(field + format.with_exponent(1), a.dtype());
  const Tensor length = sqrt(square(a * scale) + square(b * scale)) * unit;
  return convert(where(a == HUGE_VAL, a, where(b == HUGE_VAL, b, length)), x1.dtype());
}

Tensor distance(const Tensor& a, const Tensor& b) {
  static const Composite op("distance", distance_value,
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
  const Tensor bits = bits_in(from);
  const Tensor least = convert(1, bits.dtype());
  const Tensor outward = where(from < 0, -least, least);
  const Tensor next = primitive::bitcast(where(from < toward, bits + outward, bits - outward), dtype);
  const Tensor moved = where(from == 0, copysign(primitive::bitcast(least, dtype), toward), next);
  return where(from < toward, moved, where(toward < from, moved, where(from == toward, toward, NAN)));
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

/// With w = -log(1 - x²), it is x times a polynomial in w, and toward ±1 nearly sqrt(w).
Tensor erfinv_value(const Tensor& input) {
  const Tensor converted = convert(input, Domain::floating);
  const Tensor x = working(converted);
  const Tensor w = -log(fused(-x, x, 1));
  const Tensor growth = polynomial(
      w - 1.5,
      {-1.3846034e-07F, -4.6680384e-06F, 3.050046e-05F, 0.00013124966F, -0.0022894072F, 0.0043141525F, 0.24389127F},
      {3.194754846707064e-16, -3.169838929103102e-15, -8.35617284202403e-15, 1.9120025667538112e-13,
       -2.0865107296302429e-13, -8.004603473458564e-12, 3.480646439217623e-11, 2.5050449474396736e-10,
       -2.395517918955806e-09, -3.6390151197462043e-09, 1.2316211469162087e-07, -2.4981862490744395e-07,
       -4.998046038625021e-06, 3.078523699488961e-05, 0.00013149145964455638, -0.002289565119853371,
       0.004314112392442317, 0.24389127675378935});
  const Tensor central = x + x * (w * growth + (0.5 / std::numbers::inv_sqrtpi - 1));
  const Tensor root = sqrt(w);
  const Tensor shortfall =
      polynomial(root - (x.dtype() == DType::float64 ? 3.875 : 2.75),
                 {-9.030136e-06F, 2.918789e-06F, 9.1030044e-05F, -0.00019309773F, -6.3858584e-05F, 0.0013544128F,
                  -0.004707505F, 0.009885878F, -0.0014806507F, -0.16737735F},
                 {4.780379170908162e-17,  -1.0810815122524683e-16, -1.6338794354552612e-15, 4.410343446882058e-15,
                  2.183928216127162e-14,  -7.285823432622561e-14,  -1.2636686575139723e-13, 5.73877812893986e-13,
                  1.9943513985507232e-13, -1.706257586590649e-12,  -1.5469300178330264e-12, 1.4197099772474146e-12,
                  3.30881208959589e-11,   -8.597442408671346e-11,  2.961926540884738e-13,   5.93725810056869e-10,
                  -2.266470304093641e-09, 4.4816731620949514e-09,  -5.851800777937139e-10,  -3.0783477490574624e-08,
                  1.2848498258866997e-07, -3.160490482245463e-07,  4.546826542782364e-07,   2.5878351169903106e-07,
                  -5.029368038218915e-06, 2.5567975038148394e-05,  -0.00010190329071787613, 0.00035331231618190417,
                  -0.0010157338710758085, 0.0016032809194417223,   0.00913907677472525,     -0.16138195389301524});
  const Tensor tail = root + (shortfall + fused(-root, root, w) / (2 * root));  // with what the root lost in rounding
  return convert(copysign(where(w < 3, central, where(w < HUGE_VAL, tail, w)), x), converted.dtype());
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
