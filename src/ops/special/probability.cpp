// The normal distribution and its tails, and logarithms of probabilities.

#include <cmath>
#include <numbers>
#include <utility>

#include "onefold/ops/math.h"
#include "onefold/ops/special.h"
#include "ops/special/formulas.h"
#include "ops/support/sampling.h"

namespace onefold {

using namespace ops;

namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

/// exp(factor x²), with what the square lost in rounding. The factor is a power of two, or its negative.
Tensor exp_of_square(const Tensor& input, double factor) {
  constexpr double beyond_range = 64;
  const Tensor x = where(abs(input) > beyond_range, beyond_range, input);
  const Tensor squared = square(x);
  return exp(factor * squared) * (1 + factor * fused(x, x, -squared));
}

/// erfcx(a) for a >= 0.
Tensor scaled_tail(const Tensor& a) {
  const Tensor finite = minimum(a, 0x1p60);
  const Tensor u = finite / (finite + by_precision(a, 2, 4));
  // (a + 1/2) erfcx(a) is nearly constant.
  return (u * polynomial(u - 0.5,
                         {0.06494118F, 0.048452955F, -0.11609566F, -0.11975667F, 0.13791637F, 0.20891553F, -0.2327841F,
                          -0.31728774F, 0.8148434F, -0.7394844F, 0.2769784F},
                         {0.00404935792875008,  0.0012379095258934654, -0.013764616531626655, -0.0016499281227556233,
                          0.028820223582463327, -0.005113744717767456, -0.05129481817926454,  0.03542250470814879,
                          0.07579432033608839,  -0.12985518094590318,  -0.03500675001824989,  0.32597973591149115,
                          -0.36702908232530695, -0.2044656182391215,   1.3904171406232995,    -2.768518518839149,
                          3.7629802533144914,   -4.004061832939915,    3.501756276451909,     -2.5591906665123783,
                          1.5519835502748953,   -0.7452324709322299,   0.23299511862555256}) +
          0.5) /
         (a + 0.5);
}

/// The derivatives y obey y[k + 1] = 2 x y[k] + 2 k y[k - 1]. Its terms cancel for a large x, where the same rule, run
/// downward, is a continued fraction for y[k] / y[k - 1].
Tensor erfcx_derivative_value(const Tensor& x, std::int64_t order) {
  const Tensor tail = scaled_tail(abs(x));
  Tensor value = where(x < 0, 2 * exp_of_square(x, 1) - tail, tail);
  if (order == 0) return value;

  Tensor earlier = value, upward = 2 * x * value - 2 * inv_sqrtpi;
  for (std::int64_t k = 1; k < order; ++k) earlier = std::exchange(upward, 2 * x * upward + 2 * k * earlier);

  const double reach = by_precision(x, 5.0, 10.0) + std::sqrt(2 * static_cast<double>(order));
  Tensor ratio = 0, downward = tail;
  for (auto k = static_cast<std::int64_t>(reach * reach / 2); k > 0; --k) {
    ratio = 2 * k / (ratio - 2 * x);
    if (k <= order) downward = downward * ratio;
  }
  return where(x < 2, upward, downward);
}

Tensor erfcx_derivative(const Tensor& x, std::int64_t order) {
  static const Composite op("erfcx_derivative", erfcx_derivative_value,
                            [](const Tensor& gradient, const Tensor&, const Tensor& x, std::int64_t order) {
                              return Tensors{gradient * erfcx_derivative(x, order + 1)};
                            });
  return op(x, order);
}

Tensor erfcx_value(const Tensor& x) { return erfcx_derivative(x, 0); }

/// ndtr(-|x|) exp(x² / 2).
Tensor scaled_normal_tail(const Tensor& x) { return 0.5 * scaled_tail(abs(x) * (1 / sqrt2)); }

Tensor ndtr_value(const Tensor& x) {
  const Tensor tail = scaled_normal_tail(x) * exp_of_square(x, -0.5);
  return where(x < 0, tail, 1 - tail);
}

Tensor normal_density(const Tensor& x) { return exp_of_square(x, -0.5) * (inv_sqrtpi / sqrt2); }

Tensor log_ndtr_value(const Tensor& x) {
  const Tensor tail = scaled_normal_tail(x);
  // One logarithm serves both sides. What it loses of a small tail does not show beside x² / 2.
  const Tensor left = maximum(tail, by_precision(x, 0x1p-23, 0x1p-52)) - 1;
  return log1p(where(x < 0, left, -tail * exp_of_square(x, -0.5))) - where(x < 0, 0.5 * x * x, 0);
}

Tensor log_ndtr_slope(const Tensor& x) {
  const Tensor left = where(x < 0, x, 0), right = where(x < 0, 0, x);
  return where(x < 0, sqrt2 * inv_sqrtpi / erfcx_value(left * (-1 / sqrt2)), normal_density(right) / ndtr(right));
}

/// With w = -log(4 p (1 - p)), it is 2 p - 1 times a polynomial in w, and in the tails sqrt(2 w) plus a little.
Tensor ndtri_value(const Tensor& p) {
  const Tensor w = -log(4 * fused(-p, p, p));
  const Tensor centred = 2 * p - 1;
  const Tensor central =
      centred *
      polynomial(w - 1,
                 {-5.9878203e-06F, 5.296114e-05F, 0.00014197653F, -0.003360384F, 0.0060111103F, 0.3504886F, 1.5943482F},
                 {-1.8114610111520286e-12, -4.5143350373847984e-12, 9.542234159445594e-11, 2.2342534342859743e-11,
                  -4.276720126355054e-09, 8.542882035090844e-09, 1.7298253104438948e-07, -7.993495301640276e-07,
                  -6.046591302611876e-06, 5.402560625396151e-05, 0.00014159357383934803, -0.0033606946204022413,
                  0.00601141066373406, 0.3504886063606116, 1.594348157427451});
  const Tensor root = sqrt(2 * w);
  const Tensor v = rsqrt(root);
  const Tensor near = polynomial(
      v - 0.5625,
      {-89764.35F, 1040.09F, 10320.966F, -595.4757F, -609.84875F, 69.51459F, 32.890587F, -6.160423F, -3.04413F,
       1.2257118F, 0.18120341F, -0.23087545F},
      {-303538702726358.5,  11597473693417.664,  67959612713862.234,  -9416677135104.676,  -6084550968897.145,
       1696938856784.9985,  170953491268.1535,   -141586071424.84192, 15871387755.613913,  5342331905.206383,
       -1954604285.9837844, 77744372.67924863,   91600568.19613688,   -21023108.91096816,  -958155.2097369529,
       1228854.6581309864,  -156481.44590885707, -35751.72292446068,  12942.412833625396,  4.078830063396924,
       -649.2084575236928,  64.31565314843236,   33.1637204823834,    -6.1385217427132766, -3.0449075613412244,
       1.2256759959271448,  0.18120393216854452, -0.2308754330242497});
  const Tensor far = polynomial(
      v - 0.28125, {-2.4389176F, 2.2753007F, 0.89050776F, -0.6092664F, -0.16424644F},
      {124010720739.95439, 14398518938.226921,  -9432713906.453936,  -1200841582.6960874, 261866613.4255625,
       34418916.96541047,  -4181846.1943093697, -498090.0853040476,  34089.654943728696,  7548.620417869439,
       -1258.392031549469, 304.3821372770571,   -152.70642178443978, 63.54324834627139,   -14.607887385117218,
       11.666693033273381, -8.447706093515892,  1.4290656179312031,  -2.460394332577878,  2.2654130949980265,
       0.8910534301965073, -0.6092688639853162, -0.1642465518126771});
  return where(w < 2, central, copysign(root + where(w < 18, near, far), centred));
}

Tensor normal_quantile(const Tensor& p) {
  static const Composite op("normal_quantile", ndtri_value, [](const Tensor& gradient, const Tensor& y, const Tensor&) {
    return Tensors{gradient * (exp(0.5 * square(y)) * (sqrt2 / inv_sqrtpi))};
  });
  return op(p);
}

/// With m the smaller of p and 1 - p, which is exact, its size is log1p((1 - 2 m) / m).
Tensor logit_value(const Tensor& p) {
  const Tensor smaller = minimum(p, 1 - p) + 0;  // adding 0 makes every zero positive
  const Tensor is_tiny = smaller < 0x1p-120;     // its reciprocal may overflow
  const Tensor size = log1p((1 - 2 * smaller) / where(is_tiny, smaller * 0x1p64, smaller));
  const Tensor whole = where(is_tiny, size + 64 * std::numbers::ln2, size);
  return where(smaller < 0, NAN, copysign(whole, p - 0.5));
}

Tensor logit_slope(const Tensor& p) { return where((p < 0) | (p > 1), NAN, 1 / (p * (1 - p))); }

Tensor xlogy_value(const Tensor& x, const Tensor& y) {
  return x * log(where((x == 0) & ((y <= 0) | (y == HUGE_VAL)), 1, y)) + 0;
}

}  // namespace

Tensor erfcx(const Tensor& x, Out out) {
  static const auto op = elementary("erfcx", in_working_dtype<erfcx_value>);
  return op(x, out);
}

Tensor ndtr(const Tensor& x, Out out) {
  static const auto op = elementary("ndtr", in_working_dtype<with_slope<ndtr_value, normal_density>>);
  return op(x, out);
}

Tensor log_ndtr(const Tensor& x, Out out) {
  static const auto op = elementary("log_ndtr", in_working_dtype<with_slope<log_ndtr_value, log_ndtr_slope>>);
  return op(x, out);
}

Tensor ndtri(const Tensor& x, Out out) {
  static const auto op = elementary("ndtri", in_working_dtype<normal_quantile>);
  return op(x, out);
}

Tensor logit(const Tensor& x, Out out) {
  static const auto op = elementary("logit", in_working_dtype<with_slope<logit_value, logit_slope>>);
  return op(x, out);
}

Tensor xlogy(const Tensor& x1, const Tensor& x2, Out out) {
  static const Binary op("xlogy", Domain::floating, xlogy_value);
  return op(x1, x2, -1, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  constexpr Accuracy each_close{.ulps = 16, .elementwise = true};
  for (const char* name : {"erfcx", "ndtr", "log_ndtr"}) sample(name, {small}, each_close);
  for (const char* name : {"ndtri", "logit"}) sample(name, {probability}, each_close);
  sample("xlogy", {small, above_zero}, each_rounded);
});

}  // namespace onefold::sampling
