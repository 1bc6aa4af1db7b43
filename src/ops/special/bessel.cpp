// The modified Bessel functions of the first kind. The derivative of each order needs its neighbours, so the formulas
// take any order: the power series up to `series_end`, and Hankel's asymptotic series from there on.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "onefold/ops/math.h"
#include "onefold/ops/special.h"
#include "ops/special/formulas.h"
#include "ops/support/sampling.h"

namespace onefold {

using namespace ops;

namespace {

/// Here the smallest term of the asymptotic series, about exp(-2 x), no longer shows.
double series_end(const Tensor& x) { return by_precision(x, 10.0, 20.0); }
double negligible(const Tensor& x) { return by_precision(x, 0x1p-27, 0x1p-56); }

/// I(a) for a >= 0. `inverse` is near 1 / max(a, 2).
Tensor power_series(const Tensor& a, const Tensor& inverse, int order) {
  constexpr double unit = 64;  // of a², which keeps the coefficients in the range of float32
  const double largest = series_end(a) * series_end(a) / unit;
  std::vector<double> coefficients;
  long double coefficient = 1, total = 0;
  for (int k = 0; coefficient * std::pow(largest, k) > negligible(a) * total; ++k) {
    total += coefficient * std::pow(largest, k);
    coefficients.insert(coefficients.begin(), static_cast<double>(coefficient));
    coefficient *= unit / 4 / static_cast<long double>((k + 1) * (k + 1 + order));
  }
  // One chain of Horner's steps, since the series would magnify the rounding of a fourth power.
  const Tensor squared = square(a);
  const Tensor variable = squared * (1 / unit);
  Tensor sum = coefficients[0];
  for (const double next : std::span(coefficients).subspan(1)) sum = sum * variable + next;
  sum = fused(sum, fused(a, a, -squared) * (0.5 * inverse), sum);  // with what the square lost in rounding
  for (int k = 1; k <= order; ++k) sum = sum * (a * (0.5 / k));
  return sum;
}

/// Those of sqrt(a) exp(-a) I(a) in 1 / a, from the highest power down.
std::vector<double> asymptotic_coefficients(const Tensor& a, int order) {
  std::vector<double> coefficients;
  double coefficient = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  for (int k = 0; k < 2 * series_end(a) && std::abs(coefficient) > negligible(a) / 4 * std::pow(series_end(a), k);
       ++k) {
    coefficients.insert(coefficients.begin(), coefficient);
    coefficient *= ((2 * k + 1) * (2 * k + 1) - 4 * order * order) / (8.0 * (k + 1));
  }
  return coefficients;
}

Tensor bessel_value(const Tensor& x, int order, bool scaled) {
  constexpr double beyond_range = 1000;
  const Tensor a = scaled ? abs(x) : minimum(abs(x), beyond_range);
  const Tensor root = rsqrt(maximum(a, 2));
  const Tensor near = power_series(a, square(root), order);
  const Tensor far = root * polynomial(square(root), asymptotic_coefficients(a, order));
  // Unscaled, the power comes in two halves, since it overflows before the result does.
  const Tensor power = exp(scaled ? -a : 0.5 * a);
  const Tensor value = where(a < series_end(a), scaled ? near * power : near, scaled ? far : far * power * power);
  return order % 2 == 0 ? value : copysign(value, x);
}

Tensor bessel(const Tensor& x, int order, bool scaled);

Tensor bessel_slope(const Tensor& x, int order, bool scaled) {
  const Tensor above = bessel(x, order + 1, scaled);
  Tensor slope = order == 0 ? above : 0.5 * bessel(x, order - 1, scaled) + 0.5 * above;
  if (!scaled) return slope;
  // Far out, the slope of the scale cancels nearly all of that. There the series is differentiated term by term.
  const Tensor is_far = abs(x) >= series_end(x);
  const Tensor root = rsqrt(where(is_far, abs(x), series_end(x)));
  std::vector<double> coefficients = asymptotic_coefficients(x, order);
  double power = 0.5 - static_cast<double>(coefficients.size());
  for (double& coefficient : coefficients) coefficient *= power++;
  const Tensor far = root * square(root) * polynomial(square(root), coefficients);
  return where(is_far, order % 2 == 0 ? sign(x) * far : far, slope - sign(x) * bessel(x, order, true));
}

Tensors bessel_rule(const Tensor& gradient, const Tensor&, const Tensor& x, int order, bool scaled) {
  return {gradient * bessel_slope(x, order, scaled)};
}

Tensor bessel(const Tensor& x, int order, bool scaled) {
  static const Composite op("modified_bessel", bessel_value, bessel_rule);
  return convert(op(working(x), order, scaled), x.dtype());
}

}  // namespace

Tensor i0(const Tensor& x, Out out) {
  static const auto op = elementary("i0", [](const Tensor& x) { return bessel(x, 0, false); });
  return op(x, out);
}

Tensor i0e(const Tensor& x, Out out) {
  static const auto op = elementary("i0e", [](const Tensor& x) { return bessel(x, 0, true); });
  return op(x, out);
}

Tensor i1(const Tensor& x, Out out) {
  static const auto op = elementary("i1", [](const Tensor& x) { return bessel(x, 1, false); });
  return op(x, out);
}

Tensor i1e(const Tensor& x, Out out) {
  static const auto op = elementary("i1e", [](const Tensor& x) { return bessel(x, 1, true); });
  return op(x, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  for (const char* name : {"i0", "i0e", "i1", "i1e"}) sample(name, {{-30, 30}}, {.ulps = 16, .elementwise = true});
});

}  // namespace onefold::sampling
