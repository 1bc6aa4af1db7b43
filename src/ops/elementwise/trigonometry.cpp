// The circular and hyperbolic functions of math.h, and their inverses.

#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/math.h"
#include "ops/elementwise/complex_math.h"
#include "ops/elementwise/elementary.h"
#include "ops/support/accumulation.h"
#include "ops/support/sampling.h"

namespace onefold {

using namespace ops;

namespace {

using std::numbers::pi;

Tensor times_i(const Tensor& z) {
  const auto [a, b] = parts_of(z);
  return joined({-b, a});
}

/// -i f(iz), which turns an odd circular function into its hyperbolic one, and back.
template <UnaryFormula Function>
Tensor rotated(const Tensor& z) {
  return -times_i(Function(times_i(z)));
}

Tensor one_minus_square(const Tensor& x) { return fused(-x, x, 1); }

/// Beyond ½, acos(a) is 2 asin(sqrt(z)) with z = (1 - a) / 2. So one series in z, or in a², serves both functions.
struct Arc {
  Tensor is_steep;
  Tensor chord;  ///< 2 sqrt(z), where it is steep.
  Tensor z;

  explicit Arc(const Tensor& a)
      : is_steep(a > 0.5), chord(sqrt(2 - 2 * a)), z(where(is_steep, 0.5 - 0.5 * a, square(a))) {}

  /// `quarters` * pi / 2 + u asin(sqrt(z)) / sqrt(z).
  Tensor angle(const Tensor& quarters, const Tensor& u) const {
    const Tensor series =
        polynomial(z, {0.042210422F, 0.024152853F, 0.045475908F, 0.07495253F, 0.16666754F},
                   {0.031957416989691775, -0.016291769838624043, 0.019572409580947997, 0.0065114104026519695,
                    0.012173148304129518, 0.013884618706805879, 0.01735976903867194, 0.022371753660902112,
                    0.030381959325541195, 0.0446428568236188, 0.07500000000342885, 0.16666666666665383});
    // With 1.5 for pi / 2, the first sum is exact wherever the result is under 1.
    constexpr double rest_of_quarter = 0.07079632679489662;
    return (quarters * 1.5 + u) + (u * z * series + quarters * rest_of_quarter);
  }
};

Tensor asin_value(const Tensor& input) {
  const Tensor x = working(input);
  const Arc arc(abs(x));
  const Tensor angle = arc.angle(convert(arc.is_steep, x.dtype()), where(arc.is_steep, -arc.chord, abs(x)));
  return convert(copysign(angle, x), input.dtype());
}

Tensor acos_value(const Tensor& input) {
  const Tensor x = working(input);
  const Arc arc(abs(x));
  const Tensor side = copysign(1, x);
  return convert(arc.angle(where(arc.is_steep, 1 - side, 1), where(arc.is_steep, side * arc.chord, -x)), input.dtype());
}

Tensor asin_slope(const Tensor& x) { return rsqrt(one_minus_square(x)); }
Tensor acos_slope(const Tensor& x) { return -asin_slope(x); }

/// Taking `near_ln2` from an exponent is exact, and halves the power, so that it overflows only when sinh and cosh do.
constexpr double near_ln2 = 0x1.63p-1;
constexpr double beyond_half = 0.00021221695488736491;  ///< exp(near_ln2) / 2 - 1

Tensor sinh_value(const Tensor& x) {
  const Tensor a = abs(x);
  const Tensor power = exp(a - near_ln2);
  const Tensor series =
      polynomial(square(a), {2.7915382e-06F, 0.0001984142F, 0.008333316F, 0.16666667F},
                 {7.765898615681489e-13, 1.6057000490235458e-10, 2.5052126856430714e-08, 2.755731913037768e-06,
                  0.00019841269841531204, 0.00833333333333297, 0.16666666666666669});
  const Tensor far = power + (power * beyond_half - 0.25 / (1 + beyond_half) / power);
  return copysign(where(a < 1, a + a * (square(a) * series), far), x);
}

Tensor cosh_value(const Tensor& x) {
  const Tensor is_far = abs(x) > 40;
  const Tensor power = exp(where(is_far, abs(x) - near_ln2, abs(x)));
  return where(is_far, power + power * beyond_half, 0.5 * power + 0.5 / power);
}

Tensor sinh_slope(const Tensor& x) { return cosh(x); }
Tensor cosh_slope(const Tensor& x) { return sinh(x); }

/// log1p(excess), or log(2x) where x is so large that asinh and acosh are that, and its square may overflow.
Tensor area(const Tensor& x, const Tensor& excess) {
  const Tensor is_far = x > 0x1p60;
  const Tensor logarithm = log1p(where(is_far, x, excess));
  return where(is_far, logarithm + std::numbers::ln2, logarithm);
}

Tensor asinh_value(const Tensor& x) {
  return copysign(area(abs(x), abs(x) + square(x) / (1 + sqrt(fused(x, x, 1)))), x);
}
Tensor asinh_slope(const Tensor& x) { return 1 / hypot(1, x); }

Tensor acosh_value(const Tensor& x) { return where(x < 1, NAN, area(x, (x - 1) + sqrt(fused(x, x, -1)))); }
Tensor acosh_slope(const Tensor& x) { return rsqrt(x - 1) * rsqrt(x + 1); }

Tensor atanh_value(const Tensor& x) { return copysign(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x); }
Tensor atanh_slope(const Tensor& x) { return 1 / one_minus_square(x); }

/// sin(pi x) and cos(pi x). The nearest integer is taken out before pi comes in, which is exact.
std::array<Tensor, 2> sin_cos_pi(const Tensor& x) {
  const bool is_real = !is_complex(x.dtype());
  const Tensor whole = round(is_real ? x : parts_of(x).real);
  const Tensor rest = x - whole;
  const Tensor is_even = 2 * round(0.5 * whole) == whole;
  const Tensor sine = sin(pi * rest);
  const Tensor cosine = is_real ? sin(pi * (0.5 - abs(rest))) : cos(pi * rest);
  return {where(is_even, sine, -sine), where(is_even, cosine, -cosine)};
}

/// With t = pi x, the derivatives d of sin(t) / t obey t d[k] + k d[k - 1] = sin(t + k pi / 2). Errors shrink on the
/// way up from d[0] while k < |t|, and on the way down while k > |t|, so any order is stable from one side.
Tensor sinc_derivative_value(const Tensor& x, std::int64_t order) {
  const auto [sine, cosine] = sin_cos_pi(x);
  const Tensor t = pi * x;
  Tensor value = where(x == 0, 1, sine / t + 0);  // adding 0 makes every zero positive
  if (order == 0) return value;

  const std::array<Tensor, 4> waves{sine, cosine, -sine, -cosine};
  Tensor upward = value;  // d[k] pi^k, since t overflows before x does
  for (std::int64_t k = 1; k <= order; ++k) upward = (std::pow(pi, k - 1) * waves[k % 4] - k * upward) / x;

  // The way down starts from 0, so high up that this error has shrunk to nothing by the end.
  const double reach = static_cast<double>(order + 1);
  const double negligible = real_dtype(x.dtype()) == DType::float64 ? 0x1p-54 : 0x1p-25;
  std::int64_t top = order;
  for (double error = 1; error > negligible;) error *= reach / static_cast<double>(++top);
  Tensor downward = 0;
  for (std::int64_t k = top; k > order; --k) downward = (waves[k % 4] - t * downward) * (1 / static_cast<double>(k));

  return where(abs(t) < reach, std::pow(pi, order) * downward, upward);
}

/// Each order has the next as its slope, since the quotient's own derivatives cancel near 0.
Tensor sinc_derivative(const Tensor& x, std::int64_t order) {
  static const Composite op("sinc_derivative", sinc_derivative_value,
                            [](const Tensor& gradient, const Tensor&, const Tensor& x, std::int64_t order) {
                              return Tensors{chained(gradient, sinc_derivative(x, order + 1))};
                            });
  return op(x, order);
}

Tensor sinc_value(const Tensor& x) { return sinc_derivative(x, 0); }

}  // namespace

Tensor sin(const Tensor& x, Out out) {
  static const auto op = elementary("sin", of_one<Primitive::sin>, rotated<complex_sinh>);
  return op(x, out);
}

Tensor cos(const Tensor& x, Out out) {
  static const auto op =
      elementary("cos", of_one<Primitive::cos>, [](const Tensor& z) { return complex_cosh(times_i(z)); });
  return op(x, out);
}

Tensor tan(const Tensor& x, Out out) {
  static const auto op = elementary(
      "tan", [](const Tensor& x) { return sin(x) / cos(x); }, rotated<complex_tanh>);
  return op(x, out);
}

Tensor sinc(const Tensor& x, Out out) {
  static const auto op = elementary("sinc", sinc_value, sinc_value);
  return op(x, out);
}

Tensor asin(const Tensor& x, Out out) {
  static const auto op = elementary("asin", with_slope<asin_value, asin_slope>, complex_asin);
  return op(x, out);
}

Tensor acos(const Tensor& x, Out out) {
  static const auto op = elementary("acos", with_slope<acos_value, acos_slope>, complex_acos);
  return op(x, out);
}

Tensor atan(const Tensor& x, Out out) {
  static const auto op = elementary(
      "atan", [](const Tensor& x) { return atan2(x, 1); }, rotated<complex_atanh>);
  return op(x, out);
}

Tensor atan2(const Tensor& x1, const Tensor& x2, Out out) {
  static const Binary op("atan2", Domain::floating, of_two<Primitive::atan2>);
  return op(x1, x2, -1, out);
}

Tensor sinh(const Tensor& x, Out out) {
  static const auto op = elementary("sinh", with_slope<sinh_value, sinh_slope>, complex_sinh);
  return op(x, out);
}

Tensor cosh(const Tensor& x, Out out) {
  static const auto op = elementary("cosh", with_slope<cosh_value, cosh_slope>, complex_cosh);
  return op(x, out);
}

Tensor tanh(const Tensor& x, Out out) {
  static const auto op = elementary("tanh", of_one<Primitive::tanh>, complex_tanh);
  return op(x, out);
}

Tensor asinh(const Tensor& x, Out out) {
  static const auto op = elementary("asinh", with_slope<asinh_value, asinh_slope>, rotated<complex_asin>);
  return op(x, out);
}

Tensor acosh(const Tensor& x, Out out) {
  static const auto op = elementary("acosh", with_slope<acosh_value, acosh_slope>, complex_acosh);
  return op(x, out);
}

Tensor atanh(const Tensor& x, Out out) {
  static const auto op = elementary("atanh", with_slope<atanh_value, atanh_slope>, complex_atanh);
  return op(x, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  constexpr ValueRange angles{-60, 60};  // beyond 88, an imaginary part overflows float32
  for (const char* name : {"sin", "cos"}) sample(name, {angles}, each_rounded);
  for (const char* name : {"asin", "acos"}) sample(name, {unit}, each_rounded);
  sample("asinh", {wide}, each_rounded);
  sample("acosh", {{1.125, 20}}, each_rounded);
  sample("atanh", {{-0.875, 0.875}}, each_rounded);
  sample("atan2", {wide, wide}, each_rounded);
});

}  // namespace onefold::sampling
