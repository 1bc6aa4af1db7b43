// The logarithm of the gamma function, and its derivatives.

#include <algorithm>
#include <array>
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

using std::numbers::pi;

/// sin(pi t) / pi, for |t| <= 1/2.
Tensor sine_over_pi(const Tensor& t) {
  return t * polynomial(square(t), {0.024717757F, -0.1904439F, 0.8117159F, -1.6449333F, 1.0F},
                        {2.449402941065585e-07, -6.972044622768744e-06, 0.00014842783530003137, -0.002346080898308946,
                         0.026147847806490047, -0.19075182412160632, 0.811742425283345, -1.6449340668482264, 1.0});
}

/// pi cot(pi x).
Tensor pi_cotangent(const Tensor& x) {
  const Tensor t = x - round(x);
  const Tensor smooth =
      polynomial(square(t), {1.743686F, 0.23349157F, 0.74560905F, 0.66191375F, 0.67615694F, 0.71012825F, 1.0F},
                 {5.351292993506376, -4.694994646061957, 3.7929991582023144, -0.47027927292372934, 0.9461983271787742,
                  0.6184371613786124, 0.6725962162017229, 0.6661560923285575, 0.6667312097230055, 0.6667965378778402,
                  0.6671967928783292, 0.6688378666027568, 0.675880997796922, 0.7101318663035321, 1.0});
  return fused(-2 * t, 2 * t, 1) * smooth / t;
}

/// lgamma(2 + t), for |t| <= 1/2.
Tensor lgamma_near_two(const Tensor& t) {
  return t * polynomial(t,
                        {0.00060254807F, -0.001300765F, 0.0028661033F, -0.0073713297F, 0.020582918F, -0.067352705F,
                         0.322467F, 0.42278433F},
                        {2.9770739660995903e-07, -5.806122423438611e-07, 8.999016083330726e-07, -1.9748251535930423e-06,
                         4.393520731373069e-06, -9.456079785693005e-06, 2.050354391857895e-05, -4.492377171730315e-05,
                         9.945794422384638e-05, -0.00022315497229501082, 0.000509669495103456, -0.0011927539013210945,
                         0.0028905103318430632, -0.007385551028926603, 0.020580808427765846, -0.06735230105319567,
                         0.3224670334241133, 0.42278433509846713});
}

Tensor lgamma_value(const Tensor& x) {
  constexpr double stirling_constant = 0.4189385332046727;  // (log(2 pi) - 1) / 2
  const Tensor reflects = x < -0.5;
  const Tensor a = where(reflects, -x, x);
  const Tensor is_far = a >= stirling_start;
  const Tensor whole = round(a);
  const Tensor t = a - whole;
  // What lies between gamma(a) and gamma(2 + t).
  const Tensor factor = where(whole == 0, abs(fused(a, a, a)), where(whole == 1, a, where(whole == 2, 1, a - 1)));
  const Tensor logarithm = log(where(is_far, a, factor));
  const Tensor near = lgamma_near_two(t) + where(whole == 3, logarithm, -logarithm);
  const Tensor value = where(is_far, fused(a - 0.5, logarithm - 1, stirling_remainder(a) + stirling_constant), near);
  const Tensor reflected = where(abs(t) > 0, -log(a * sine_over_pi(abs(t))) - value, HUGE_VAL);
  return where(reflects, reflected, value);
}

Tensor lgamma1p_value(const Tensor& x) {
  const Tensor whole = round(x);
  const Tensor logarithm = log1p(where(whole == 0, x, where(whole == 1, 0, where(whole == 2, x, x * (x - 1)) - 1)));
  return lgamma_near_two(x - whole) + where(whole == 0, -logarithm, logarithm);
}

Tensor digamma_value(const Tensor& x) {
  // Its zero, in two parts.
  const auto root =
      by_precision<std::array<double, 2>>(x, {1.4616321F, 1.243815e-08F}, {1.4616321449683622, 9.549995429965697e-17});
  const Tensor a = where(x < 0, 1 - x, x);
  const Tensor is_far = a >= stirling_start;
  // digamma(a), without that zero and the three nearest poles.
  const Tensor smooth =
      polynomial(a - 0.5,
                 {6.4493275e-07F, -1.0671914e-05F, 8.357186e-05F, -0.00045810212F, 0.0023340345F, -0.014081843F,
                  0.13543515F, 2.4308922F, 6.0999417F, 3.8284714F},
                 {5.956655542957088e-15, -1.7420921553740228e-13, 2.3939530685938287e-12, -2.0749658518419195e-11,
                  1.293673548970218e-10, -6.336836198793645e-10,  2.631456587161337e-09,  -9.938270893233507e-09,
                  3.612591539896421e-08, -1.3075172074278447e-07, 4.77899415678109e-07,   -1.7742484769503745e-06,
                  6.730120706478456e-06, -2.632261451241479e-05,  0.00010771731798906867, -0.00047262843057107836,
                  0.0023246957741996587, -0.014067701823879165,   0.13543493661485254,    2.430889060982316,
                  6.099941743958384,     3.8284715398228424});
  const Tensor quotient =
      where(is_far, 1, ((a - root[0]) - root[1]) * smooth) / where(is_far, a, a * (a + 1) * (a + 2));
  // a² (log(a) - 1 / (2 a) - digamma(a)).
  const Tensor rest = polynomial(
      square(quotient), {0.003430061F, -0.008310034F, 0.083333045F},
      {-1.4844529199973289, 0.9092017535889365, -0.2935148886782957, 0.07567631717522247, -0.02082200080650452,
       0.0075694387946376365, -0.004166575234381216, 0.003968253228363843, -0.008333333330599909, 0.08333333333333065});
  const Tensor value = where(is_far, log(a) - quotient * (quotient * rest + 0.5), quotient);
  return where(x < 0, where(x == round(x), NAN, value - pi_cotangent(x)), value);
}

Tensor whole_power(const Tensor& x, std::int64_t exponent) {
  if (exponent == 1) return x;
  const Tensor even = square(whole_power(x, exponent / 2));
  return exponent % 2 == 0 ? even : even * x;
}

/// n! times the sum of (x + k)^-(n + 1) over k >= 0, for x >= 0. A few terms are added, and the Euler-Maclaurin formula
/// gives the rest. That is as accurate for every n. Each base takes its share of n!, so that it overflows with the sum.
Tensor sum_of_powers(const Tensor& x, std::int64_t n) {
  constexpr std::array bernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                 5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
  const auto order = static_cast<double>(n);
  long double log_factorial = 0;
  for (std::int64_t k = 2; k <= n; ++k) log_factorial += std::log(static_cast<long double>(k));
  const double share = static_cast<float>(std::exp(log_factorial / (order + 1)));
  long double rest_of_factorial = 1 / static_cast<long double>(share);
  for (std::int64_t k = 1; k <= n; ++k) rest_of_factorial *= static_cast<long double>(k) / share;

  std::vector<double> corrections;
  double factor = (order + 1) / (2 * share);
  for (int j = 1; j <= by_precision(x, 4, 8); ++j) {
    corrections.insert(corrections.begin(), bernoulli[j - 1] * factor);
    factor *= (order + 2 * j) * (order + 2 * j + 1) / (share * share * (2 * j + 1) * (2 * j + 2));
  }
  const int added = by_precision(x, 5, 10);
  const Tensor base = share / (x + added);
  Tensor sum = whole_power(base, n) * (base * (base * polynomial(square(base), corrections) + 0.5) + share / order);
  for (int k = added - 1; k > 0; --k) sum = sum + whole_power(share / (x + k), n + 1);
  const Tensor first = whole_power(share / x, n + 1);
  return where(first == HUGE_VAL, first, (first + sum) * static_cast<double>(rest_of_factorial));
}

/// (-1)^n times derivative `n` of c = pi cot(pi x). It is a polynomial in c with no negative term, as -c' = pi² + c².
Tensor cotangent_derivative(const Tensor& x, std::int64_t n) {
  // From this order on, every value but 0 overflows.
  const std::int64_t order = std::min<std::int64_t>(n, by_precision(x, 40, 180) + n % 2);
  std::vector<double> coefficients{0, 1};  // over the factorial, from the lowest power up
  double factorial = 1;
  for (std::int64_t k = 1; k <= order; ++k) {
    std::vector<double> next(coefficients.size() + 1);
    for (std::size_t power = 1; power < coefficients.size(); ++power) {
      const double slope = coefficients[power] * static_cast<double>(power) / static_cast<double>(k);
      next[power - 1] += pi * pi * slope;
      next[power + 1] += slope;
    }
    coefficients = std::move(next);
    factorial *= static_cast<double>(k);
  }
  std::erase(coefficients, 0.0);
  std::ranges::reverse(coefficients);
  const Tensor c = pi_cotangent(x);
  const Tensor even = polynomial(square(c), coefficients);
  return n % 2 == 0 ? where(c == 0, 0, even * c * factorial) : even * factorial;
}

Tensor polygamma_value(const Tensor& x, std::int64_t n) {
  if (n == 0) return digamma_value(x);
  const Tensor sum = sum_of_powers(where(x < 0, 1 - x, abs(x)), n);
  const Tensor periodic = cotangent_derivative(x, n);
  const Tensor value =
      where(x < 0, where(isinf(periodic), periodic, n % 2 == 0 ? periodic + sum : periodic - sum), sum);
  return n % 2 == 0 ? -value : value;
}

/// Derivative `n` of digamma.
Tensor digamma_derivative(const Tensor& x, std::int64_t n) {
  static const Composite op("digamma_derivative", polygamma_value,
                            [](const Tensor& gradient, const Tensor&, const Tensor& x, std::int64_t n) {
                              return Tensors{gradient * digamma_derivative(x, n + 1)};
                            });
  return op(x, n);
}

Tensor lgamma_slope(const Tensor& x) { return digamma_derivative(x, 0); }
Tensor lgamma1p_slope(const Tensor& x) { return lgamma_slope(1 + x); }

Tensor polygamma_formula(const Tensor& input, std::int64_t n) {
  constexpr std::int64_t highest = 1000;
  check(n >= 0 && n <= highest, ErrorKind::value, "n must be in [0, ", highest, "], got ", n);
  const Tensor x = convert(input, operand_dtype({input}, Domain::floating));
  return number_if_all_are({input}, convert(digamma_derivative(working(x), n), x.dtype()));
}

}  // namespace

Tensor ops::stirling_remainder(const Tensor& x) {
  const Tensor inverse = 1 / x;
  return inverse * polynomial(square(inverse), {0.0007192411F, -0.0027749096F, 0.083333306F},
                              {-0.1042292718399977, 0.06423746777914972, -0.02145483260595881, 0.00600506120554711,
                               -0.0019037660855181957, 0.0008414476927692784, -0.0005952340283767741,
                               0.0007936507637815902, -0.0027777777776798, 0.08333333333333325});
}

Tensor ops::lgamma1p(const Tensor& x) { return with_slope<lgamma1p_value, lgamma1p_slope>(x); }

Tensor lgamma(const Tensor& x, Out out) {
  static const auto op = elementary("lgamma", in_working_dtype<with_slope<lgamma_value, lgamma_slope>>);
  return op(x, out);
}

Tensor digamma(const Tensor& x, Out out) {
  static const auto op = elementary("digamma", in_working_dtype<lgamma_slope>);
  return op(x, out);
}

Tensor polygamma(std::int64_t n, const Tensor& x, Out out) {
  static const Composite op("polygamma", polygamma_formula);
  return op(x, n, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  constexpr Accuracy with_zeros{.ulps = 16, .scale = ErrorScale::largest};
  for (const char* name : {"lgamma", "digamma"}) sample(name, {above_zero}, with_zeros);
  sample("polygamma", {above_zero}, rounded, {{"n", 2}});
});

}  // namespace onefold::sampling
