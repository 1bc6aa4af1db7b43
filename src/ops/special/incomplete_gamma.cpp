// The regularised incomplete gamma functions. Three methods with a fixed count of terms cover the quadrant: a series
// for small a and x, Temme's expansion for a large a near x, and continued fractions elsewhere. The gradient by `a` is
// that of these formulas, so each gets harmless operands outside its own range.

#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "onefold/ops/creation.h"
#include "onefold/ops/math.h"
#include "onefold/ops/special.h"
#include "onefold/transforms.h"
#include "ops/special/formulas.h"
#include "ops/support/sampling.h"

namespace onefold {

using namespace ops;

namespace {

constexpr double series_end = 1.5;  // of x
constexpr double temme_start = 12;  // of a

/// x^a exp(-x) / gamma(a + 1), as `scale * exp(exponent)`, for finite a >= 0 and x > 0. For a large `a` the terms of
/// the plain exponent would cancel. It is then -a eta² / 2, with eta² / 2 = x / a - 1 - log(x / a).
struct Prefactor {
  Prefactor(const Tensor& a, const Tensor& x)
      : is_plain(a < stirling_start), large(where(is_plain, stirling_start, a)) {
    logarithm = log(where(is_plain, x, maximum(x / large, by_precision(x, 1e-30, 1e-300))));
    const Tensor excess = (x - large) / large;
    is_central = (excess > -0.6) & (excess < 1.5);
    // log(x / a) is 2 atanh(s), whose first term cancels.
    const Tensor d = where(is_central, excess, 0);
    const Tensor half = 1 / (d + 2);
    const Tensor s = d * half;
    std::vector<double> atanh_terms;
    for (int k = by_precision(x, 9, 21); k > 0; --k) atanh_terms.push_back(2.0 / (2 * k + 1));
    const Tensor ratio = half - s * square(half) * polynomial(square(s), atanh_terms);
    eta = d * sqrt(2 * ratio);
    const Tensor deviance = where(is_central, large * square(d) * ratio, (x - large) - large * logarithm);
    const Tensor small = where(is_plain, a, 1);
    log_power = small * logarithm - lgamma1p(small);
    exponent = where(is_plain, log_power - x, -deviance - stirling_remainder(large));
    scale = where(is_plain, 1, rsqrt(large) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2));
  }

  Tensor is_plain;
  Tensor large;       ///< `a`, unless it is plain.
  Tensor logarithm;   ///< Of x if it is plain, and otherwise of x / a.
  Tensor is_central;  ///< x / a is near enough to 1 for `eta`.
  Tensor eta;
  Tensor log_power;  ///< log(x^a / gamma(a + 1)), if it is plain.
  Tensor exponent;
  Tensor scale;
};

/// The sum of (-x)^n / (n! (a + n)) over n >= 1.
Tensor alternating_series(const Tensor& a, const Tensor& x) {
  Tensor sum = 0;
  for (int n = by_precision(x, 12, 21); n > 0; --n) sum = (sum + 1 / (a + n)) * (x * (-1.0 / n));
  return sum;
}

/// x^a exp(-x) over the unregularised function: Legendre's fraction for the upper one, and Perron's for the lower. They
/// differ only in their coefficients, so they share one chain of divisions.
Tensor continued_fraction(const Tensor& a, const Tensor& x, const Tensor& is_upper) {
  constexpr double huge = 1e30;  // beyond it the prefactor is 0, and the numerators could overflow
  const Tensor upper = convert(is_upper, x.dtype());
  const Tensor first = where(is_upper, (x - a) + 1, a - x);
  const Tensor growth = upper + 1;
  const Tensor numerator = minimum(where(is_upper, a, x), huge);
  const int depth = by_precision(x, 22, 64);
  Tensor fraction = first + depth * growth;
  for (int n = depth; n > 0; --n) fraction = (first + (n - 1) * growth) + n * (numerator - n * upper) / fraction;
  return fraction;
}

/// The upper function is erfc(eta sqrt(a / 2)) / 2, plus the prefactor times this power series in eta. Its coefficients
/// follow, from the top down, from those of eta / (x / a - 1).
Tensor temme_series(const Tensor& a, const Tensor& eta) {
  const int terms = by_precision(a, 14, 32);
  // Those of m = x / a - 1, from m dm = eta (1 + m) d(eta).
  std::vector<double> excess{0, 1};
  for (int k = 2; k <= terms + 1; ++k) {
    double next = excess[k - 1] / (k + 1);
    for (int i = 2; i < k; ++i) next -= excess[i] * excess[k + 1 - i] / 2;
    excess.push_back(next);
  }
  const Tensor inverse = 1 / a;
  std::array<Tensor, 2> later{0, 0};
  Tensor sum = 0;
  for (int k = terms; k > 0; --k) {
    Tensor& coefficient = later[k % 2];
    coefficient = coefficient * (k + 1) * inverse + ((k + 1) * excess[k + 1] - (k == 1 ? 1 : 0));
    sum = sum * eta + coefficient;
  }
  return sum;
}

/// The lower or the upper function, for finite a >= 0 and x > 0.
Tensor interior_value(const Tensor& a, const Tensor& x, bool upper) {
  const Prefactor prefactor(a, x);
  const Tensor is_small = (a < 1) & (x < series_end);
  const Tensor power = exp(where(is_small, prefactor.log_power, prefactor.exponent)) * prefactor.scale;

  const Tensor rest = power * (a * alternating_series(a, where(is_small, x, 0)));
  const Tensor by_series = upper ? -expm1(where(is_small, prefactor.log_power, 0)) - rest : minimum(power + rest, 1);

  const double side = upper ? 1 : -1;
  const Tensor by_temme = 0.5 * erfc(side * prefactor.eta * sqrt(0.5 * prefactor.large)) +
                          side * power * temme_series(prefactor.large, prefactor.eta);

  const Tensor is_beyond = (x >= a) & (x >= series_end);
  const Tensor tail = power * (a / continued_fraction(where(is_small, 2, a), x, is_beyond));
  const Tensor by_fraction = where(upper ? is_beyond : ~is_beyond, tail, 1 - tail);
  return where(is_small, by_series, where(prefactor.is_central & (a >= temme_start), by_temme, by_fraction));
}

Tensor is_interior(const Tensor& a, const Tensor& x) { return (a >= 0) & (a < HUGE_VAL) & (x > 0) & (x < HUGE_VAL); }
Tensor is_defined(const Tensor& a, const Tensor& x) { return (a >= 0) & (x >= 0) & (is_interior(a, x) | (a != x)); }

Tensor regularized_value(const Tensor& a, const Tensor& x, bool upper) {
  const Tensor inside = is_interior(a, x);
  const Tensor limit = where(is_defined(a, x), convert(upper ? x < a : x > a, x.dtype()), NAN);
  return where(inside, interior_value(where(inside, a, 1), where(inside, x, 1), upper), limit);
}

/// x^(a - 1) exp(-x) / gamma(a).
Tensor density(const Tensor& a, const Tensor& x) {
  const Tensor inside = is_interior(a, x);
  const Prefactor prefactor(where(inside, a, 1), where(inside, x, 1));
  const Tensor value =
      exp(prefactor.exponent - prefactor.logarithm) * where(prefactor.is_plain, where(inside, a, 1), prefactor.scale);
  const Tensor limit = where((x == 0) & (a < 1), HUGE_VAL, convert((x == 0) & (a == 1), x.dtype()));
  return where(inside, value, where(is_defined(a, x), limit, NAN));
}

Tensors regularized_rule(const Tensor& gradient, const Tensor&, const Tensor& a, const Tensor& x, bool upper) {
  const Function of_a = [&](const Tensors& varied) { return Tensors{regularized_value(varied[0], x, upper)}; };
  const Tensor by_x = gradient * density(a, x);
  return {vjp(of_a, {a}).pullback({gradient})[0], upper ? -by_x : by_x};
}

Tensor regularized_gamma(const Tensor& a, const Tensor& x, bool upper) {
  static const Composite op("regularized_gamma", regularized_value, regularized_rule);
  return convert(op(working(a), working(x), upper), x.dtype());
}

}  // namespace

Tensor gammainc(const Tensor& a, const Tensor& x, Out out) {
  static const Binary op("gammainc", Domain::floating,
                         [](const Tensor& a, const Tensor& x) { return regularized_gamma(a, x, false); });
  return op(a, x, -1, out);
}

Tensor gammaincc(const Tensor& a, const Tensor& x, Out out) {
  static const Binary op("gammaincc", Domain::floating,
                         [](const Tensor& a, const Tensor& x) { return regularized_gamma(a, x, true); });
  return op(a, x, -1, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  for (const char* name : {"gammainc", "gammaincc"}) sample(name, {above_zero, above_zero}, cancelling);
});

}  // namespace onefold::sampling
