// sin, cos and atan2.

#include <array>
#include <numbers>

#include "backends/cpu/jit/functions.h"

namespace onefold::jit::terms {
namespace {

/// π/2 in three parts.
std::array<double, 3> quarter_turn(Term like) {
  if (is_wide(like)) return {std::numbers::pi / 2, 6.123233995736766e-17, -1.4973849048591698e-33};
  return {1.5707964F, -4.371139e-08F, -1.7151245e-15F};
}

/// What is left of `a` after `n` quarter turns. It lies within ±π/4, or in float32 within ±0.83.
Pair rest_of(Term a, Term n) {
  const auto [high, middle, low] = quarter_turn(a);
  const Term first = fused(n, -high, a);  // exact
  const Term second = n * middle;
  const Term r = first - second;
  return {r, ((first - r) - second) - fused(n, low, fused(n, middle, -second))};
}

struct Wave {
  Term sine, cosine;
};

Wave wave_of(Pair rest) {
  const auto [r, r_low] = rest;
  const Term z = r * r;
  const Term odd = is_wide(r) ? polynomial(z, {1.589689642141406e-10, -2.5050760073936365e-08, 2.7557313706298666e-06,
                                               -0.00019841269829856857, 0.00833333333332249, -0.16666666666666632})
                              : polynomial(z, {-0.00019481481F, 0.008331912F, -0.16666651F});
  const Term even = is_wide(r) ? polynomial(z, {-1.135995579407514e-11, 2.0875729710224972e-09, -2.755731440413893e-07,
                                                2.480158728968121e-05, -0.0013888888888874485, 0.0416666666666666})
                               : polynomial(z, {2.4392959e-05F, -0.0013886956F, 0.041666638F});
  const Term half = r * 0.5;
  const Term head = fused(-half, r, 1);
  const Term lost = fused(-r, r_low, fused(-half, r, 1 - head));
  return {r + fused(r * z, odd, r_low * head), head + fused(z * z, even, lost)};
}

/// (atan(t) - t) / t³ + ¼, for z = t² up to 1.
Term arctangent_series(Term z) {
  if (!is_wide(z))
    return polynomial(z, {-0.0017941926F, 0.010917479F, -0.031183917F, 0.057964575F, -0.08403923F, 0.109523766F,
                          -0.14264286F, 0.19998553F, -0.08333299F});
  Term sum =
      polynomial(z, {1.321316970918374e-05, -0.00015204169351688783, 0.0008307701049924352, -0.002883350919731765,
                     0.007193445954098927, -0.01389622162315828, 0.02198022078750569, -0.02990006184752343,
                     0.03663949639377484, -0.04219059273103701, 0.0472227602730616, -0.052535047594054904});
  // Summed apart, the even and the odd terms from here on would cancel.
  for (const double coefficient :
       {0.058805246642736786, -0.06666403517142794, 0.0769227977147021, -0.09090906996997561, 0.11111111006673567,
        -0.14285714282562467, 0.19999999999951223, -0.08333333333333066})
    sum = fused(sum, z, coefficient);
  return sum;
}

/// `quarters` * π/2 + atan(slope), for a slope within ±1. The large terms are added with what they lose in rounding.
Term arctangent(Term quarters, Pair slope) {
  const auto [t, t_low] = slope;
  const Term z = t * t;
  const Term cube = t * z;
  const Term rough = fused(cube, -0.25, t);
  const auto [high, middle, low] = quarter_turn(t);
  const Term head = fused(quarters, high, rough);
  const Term lost = (fused(quarters, high, -head) + rough) + fused(cube, -0.25, t - rough);
  const Term weight = fused(z, -0.5, 1);  // roughly the derivative
  return head + fused(cube, arctangent_series(z), fused(t_low, weight, fused(quarters, middle, lost)));
}

}  // namespace

Term sine_or_cosine(Primitive primitive, Term x) {
  const double rounder = is_wide(x) ? 0x1.8p52 : 0x1.8p23;  // leaves the nearest integer in the low bits
  const Term a = magnitude(x);
  const Term rounded = fused(a, 2 * std::numbers::inv_pi, rounder);
  const auto [sine, cosine] = wave_of(rest_of(a, rounded - rounder));
  const bool is_sine = primitive == Primitive::sin;
  const Term quarters = is_sine ? as_bits(rounded) : as_bits(rounded) + 1;
  const Term half_turns = quarters << (is_wide(x) ? 62 : 30);
  const Term sign = (is_sine ? half_turns ^ as_bits(x) : half_turns) & as_bits(literal_like(x, -0.0));
  const Term size = where(equals(quarters & 1, 0), sine, cosine);
  return with_fallback(as_float(as_bits(size) ^ sign), (is_wide(x) ? 0x1p36 : 0x1p20) < a, primitive, x);
}

Term angle_of(Term y, Term x) {
  const Term rise = magnitude(y);
  const Term run = magnitude(x);
  const Term is_steep = run < rise;
  const Term side = with_sign_of(1, x);
  const Term above = where(is_steep, -x, rise);
  const Term below = where(is_steep, rise, x);
  const Term ratio = above / below;
  const Term error = fused(-ratio, below, above) / below;  // NaN at the origin, and with an infinity
  const Pair slope{where(equals(rise, run), where(equals(x, 0), x, side), ratio),
                   where(equals(error, error), error, 0)};
  return with_sign_of(arctangent(where(is_steep, 1, 1 - side), slope), y);
}

}  // namespace onefold::jit::terms
