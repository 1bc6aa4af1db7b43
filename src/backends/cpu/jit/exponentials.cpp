// exp, and the functions that are made of it.

#include <cmath>
#include <numbers>

#include "backends/cpu/jit/functions.h"
#include "backends/cpu/jit/polynomials.h"

namespace onefold::jit::terms {
namespace {

/// Adding this rounds to an integer n, and leaves n + 2 * 127 in the low bits.
constexpr float rounder = 0x1.8p23F + 254;
constexpr double wide_rounder = 0x1.8p52 + 1023;

/// Adding this rounds to an integer n, and leaves the exponent field of 2^n in the low bits.
double field_rounder(Term x) { return is_wide(x) ? wide_rounder : 0x1.8p23 + 127; }

/// 2^n, for `rounded` = n + `field_rounder`, where that is a normal number.
Term power_of_two(Term rounded) { return as_float(as_bits(rounded) << (is_wide(rounded) ? 52 : 23)); }

/// x * 2^n, for such an n and `rounded`.
Term scaled_in_range(Term x, Term n, Term rounded) {
  return x.writer->has_intrinsics() ? apply(intrinsic::scale, {x, n}) : x * power_of_two(rounded);
}

/// x * 2^n, for in float32 `rounded` = n + `rounder`. Two factors reach the subnormals and infinity with one rounding.
Term scaled(Term x, Term n, Term rounded) {
  if (x.writer->has_intrinsics()) return apply(intrinsic::scale, {x, n});
  if (is_wide(x)) {
    const Term first = fused(n, 0.5, wide_rounder);
    return x * power_of_two(first) * power_of_two(n - (first - wide_rounder) + wide_rounder);
  }
  const Term both = as_bits(rounded);
  const Term first = both >> 1;
  const Term part = x * as_float(first << 23);
  return part * as_float((both - first) << 23);
}

/// x - n ln(2), which lies within ±ln(2)/2 for the nearest whole n.
Term reduced(Term x, Term n) { return fused(n, -ln2(x).low, fused(n, -ln2(x).high, x)); }

/// (exp(r) - 1 - r) / r², for a `reduced` r.
Term curve(Term r) {
  return is_wide(r)
             ? polynomial(r, {2.091470707023068e-09, 2.510524515390137e-08, 2.755727359479737e-07,
                              2.755725533255441e-06, 2.4801587325585842e-05, 0.00019841269874873975,
                              0.0013888888888883737, 0.00833333333332612, 0.04166666666666667, 0.1666666666666667, 0.5})
             : polynomial(r, {0.00019761788F, 0.0013932323F, 0.008333546F, 0.041666493F, 0.16666666F, 0.5F});
}

/// exp(r) - 1, for a `reduced` r.
Term growth(Term r) { return fused(r * r, curve(r), r); }

/// exp(r) * scale, for a `reduced` r and a power of two.
Term exponential_near_one(Term r, double scale = 1) {
  if (is_wide(r)) return scale == 1 ? 1 + growth(r) : fused(growth(r), scale, scale);
  return polynomial(r, {0.0013819826F, 0.008368687F, 0.041668277F, 0.16666521F, 0.49999994F, 1, 1}, scale);
}

/// 2^r, for a float32 r within ±½.
Term power_of_two_near_one(Term r) {
  return polynomial(r, {0.0001532679F, 0.0013391025F, 0.009618506F, 0.055503596F, 0.24022648F, 0.6931472F, 1});
}

/// Added to the exponent of a decay, this makes it that of a normal number. The polynomial takes the other factor.
int lift_for(Term x) { return x.writer->has_intrinsics() ? 0 : is_wide(x) ? 600 : 100; }

/// exp(x), for an x that is at most a little beyond overflow.
Term bounded_exponential(Term x) {
  // Scaling that underflows is slow even if it gives 0, but scaling 0 is not. A mask's -inf makes that common.
  const bool scales_zero = x.writer->has_intrinsics() && !is_wide(x);
  // So low that the result is 0 without being subnormal on the way, which is slow.
  if (!scales_zero) x = at_least(x, is_wide(x) ? -1100 : -170);
  const Term rounded = fused(x, std::numbers::log2e, is_wide(x) ? wide_rounder : rounder);
  const Term n = rounded - (is_wide(x) ? wide_rounder : rounder);
  const Term near_one = exponential_near_one(reduced(x, n));
  return scaled(scales_zero ? where(x < -104, 0, near_one) : near_one, n, rounded);
}

/// x exp(a²) erfc(a), for an a from 0 to where erfc is 0.
Term times_scaled_tail(Term x, Term a) {
  if (!is_wide(a)) {
    // The divisor tends to √π a, which outweighs the errors of the quotient in it.
    const Term rest = polynomial(a, {0.035120435F, 0.23382272F, 0.65822476F, 1}) /
                      polynomial(a, {0.03975085F, 0.26184618F, 0.7993869F, 1.3023015F, 1});
    return x / fused(a, 1.7724571F, rest);
  }
  const Term t = 2 / (2 + a);
  return x * t *
         polynomial(t - 0.5, {-0.04910632014180545, 0.06242482419172733,  0.050232864762928243,  -0.11715530428079857,
                              0.024353164111205125, 0.08371816043006323,  -0.08103129173057161,  0.0003829029616495492,
                              0.06658649167944149,  -0.0597946346481973,  -0.009330861205407924, 0.06604166299389695,
                              -0.04442526829656298, -0.03496918987305175, 0.07396856697591091,   -0.00879905611629653,
                              -0.08487339295123564, 0.05358694716003822,  0.09889958556969425,   -0.10366696107149655,
                              -0.17208529511240508, 0.14576892602743335,  0.5589441851120948,    0.6871606844138107,
                              0.5107913526210115});
}

/// erfc(a), for an a that is not negative. The square is reduced before it is rounded.
Term gaussian_tail(Term a) {
  a = at_most(a, is_wide(a) ? 27.4 : 10.1);
  const int lift = lift_for(a);
  const Term rounded = fused(a * a, -std::numbers::log2e, field_rounder(a) + lift);
  const Term n = rounded - (field_rounder(a) + lift);
  const auto [high, low] = short_ln2(a);
  const Term r = fused(n, -low, fused(-a, a, n * -high));
  return scaled_in_range(times_scaled_tail(exponential_near_one(r, std::ldexp(1, -lift)), a), n, rounded);
}

/// erfc(a), for an a from 1 to where erf has reached 1. Its exponent is a fit of its absolute error.
Term coarse_gaussian_tail(Term a) {
  if (is_wide(a)) {
    const Term exponent =
        polynomial(at_most(a, 6) - 1,
                   {-4.9157530467495615e-12, 1.2044448513131955e-10, -1.330215537970371e-09, 8.58462715659604e-09,
                    -3.365105073947987e-08, 5.8732481371564565e-08, 2.0336232383480187e-07, -2.129795215677919e-06,
                    9.66903082284069e-06, -2.719708062930172e-05, 2.6295214127088146e-05, 0.00023731690307748346,
                    -0.001977901352727157, 0.01003382520573577, -0.041561098028295385, -0.8431072563591961,
                    -2.6389675142347824, -1.8496055099332482});
    const Term rounded = fused(exponent, std::numbers::log2e, wide_rounder);
    const Term n = rounded - wide_rounder;
    return scaled_in_range(exponential_near_one(reduced(exponent, n)), n, rounded);
  }
  const Term exponent =
      polynomial(at_most(a, 4) - 1, {-0.0016706488F, 0.013056922F, -0.05922578F, -1.216503F, -3.807215F, -2.6684167F});
  const Term rounded = exponent + field_rounder(a);
  const Term n = rounded - field_rounder(a);
  return scaled_in_range(power_of_two_near_one(exponent - n), n, rounded);
}

}  // namespace

Term exponential(Term x) { return bounded_exponential(at_most(x, is_wide(x) ? 710 : 89)); }

Term decay(Term x) {
  if (x.writer->has_intrinsics()) return bounded_exponential(x);
  x = at_least(x, is_wide(x) ? -1100 : -155);
  const int lift = lift_for(x);
  const Term rounded = fused(x, std::numbers::log2e, field_rounder(x) + lift);
  const Term n = rounded - (field_rounder(x) + lift);
  return scaled_in_range(exponential_near_one(reduced(x, n), std::ldexp(1, -lift)), n, rounded);
}

Term exponential_of_pair(Pair x) {
  const bool wide = is_wide(x.high);
  const Term high = wide ? clamped(x.high, -1100, 720) : clamped(x.high, -245, 131);
  const Term low = where(equals(high, x.high), x.low, 0);
  const Term rounded = wide ? fused(high + low, std::numbers::log2e, wide_rounder) : high + rounder;
  const Term n = rounded - (wide ? wide_rounder : rounder);
  if (!wide) return scaled(power_of_two_near_one((high - n) + low), n, rounded);
  return scaled(exponential_near_one(fused(n, -ln2(n).high, high) + fused(n, -ln2(n).low, low)), n, rounded);
}

// It is 2^n - 1 + 2^n (r + r² curve), and what the leading terms lose in rounding joins the last one. All is halved
// on the way, since 2^n may overflow where the result does not.
Term exponential_less_one(Term x) {
  const Term bounded = clamped(x, -40, is_wide(x) ? 710 : 89);
  const Term rounded = fused(bounded, std::numbers::log2e, field_rounder(x) - 1);
  const Term n = rounded - (field_rounder(x) - 1);
  const Term scale = power_of_two(rounded);
  const auto [high, low] = short_ln2(x);
  const Term r_high = fused(n, -high, bounded);
  const Term r_low = n * -low;
  const Term r = r_high + r_low;
  const Term square = r * r;
  const Term base = scale - 0.5;
  const Term head = fused(scale, r_high, base);
  const Term lost = fused(scale, r_high, base - head) + ((scale - base) - 0.5);
  const Term half = head + fused(scale, fused(square, curve(r), r_low), lost);
  return where(equals(square, 0), x, half + half);
}

Term hyperbolic_tangent(Term x) {
  const Term a = at_most(magnitude(x), 20);  // from here on the result is 1
  const Term rounded = fused(a + a, std::numbers::log2e, field_rounder(x));
  const Term scale = power_of_two(rounded);
  const Term t = fused(scale, growth(reduced(a + a, rounded - field_rounder(x))), scale - 1);
  const Term ratio = t / (t + 2);
  if (!is_wide(x)) return with_sign_of(ratio, x);
  // Makes up for the rounding of the sum, whose reciprocal is (1 - ratio) / 2.
  const Term small = at_most(t, 0x1p30);  // for which the loss is found exactly
  return with_sign_of(fused(ratio * (small - (small + 2 - 2)), fused(ratio, 0.5, -0.5), ratio), x);
}

Term error_function(Term x) {
  const Term a = magnitude(x);
  const Term far = 1 - coarse_gaussian_tail(a);
  const Term near =
      fused(a,
            is_wide(x) ? polynomial(a * a, {-7.795898827002142e-10, 1.3720064546777686e-08, -1.6208483801871705e-07,
                                            1.6447424703317362e-06, -1.492473690741966e-05, 0.00012055294904839707,
                                            -0.0008548325975389692, 0.0052239776071164225, -0.02686617064323777,
                                            0.11283791670945006, -0.37612638903183543, 0.12837916709551256})
                       : polynomial(a * a, {7.806903e-05F, -0.0007997853F, 0.005187162F, -0.026853347F, 0.11283579F,
                                            -0.37612626F, 0.12837917F}),
            a);
  return with_sign_of(where(a < 1, near, far), x);
}

Term complementary_error_function(Term x) {
  const Term tail = gaussian_tail(magnitude(x));
  return where(x < 0, 2 - tail, tail);
}

}  // namespace onefold::jit::terms
