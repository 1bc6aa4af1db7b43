// log, log1p and pow.

#include <cmath>
#include <numbers>

#include "backends/cpu/jit/functions.h"
#include "backends/cpu/jit/polynomials.h"

namespace onefold::jit::terms {
namespace {

/// A positive, finite x is (1 + fraction) * 2^exponent, with 1 + fraction between √½ and √2.
struct Split {
  Term fraction, exponent;
};

Split split_normal(Term x) {
  const Term bits = as_bits(x);
  if (is_wide(x)) {
    const Term exponent = (bits - 0x3fe6a09ep32) & -0x1p52;  // the high bits of √½
    return {as_float(bits - exponent) - 1, widened(exponent) * 0x1p-52};
  }
  const Term exponent = (bits - 0x3f3504f3) >> 23;
  return {as_float(bits - (exponent << 23)) - 1, narrowed(exponent)};
}

Split split(Term x) {
  if (x.writer->has_intrinsics()) {
    const Term exponent = at_most(apply(intrinsic::exponent, {x * std::numbers::sqrt2}), is_wide(x) ? 1024 : 128);
    return {apply(intrinsic::scale, {x, -exponent}) - 1, exponent};
  }
  const Term is_subnormal = x < (is_wide(x) ? 0x1p-1022 : 0x1p-126);
  const auto [fraction, exponent] = split_normal(x * where(is_subnormal, literal_like(x, 0x1p52), 1));
  return {fraction, exponent - where(is_subnormal, literal_like(x, 52), 0)};
}

/// `regular` for a positive, finite x, and otherwise the logarithm of x.
Term with_edges(Term regular, Term x) {
  if (x.writer->has_intrinsics()) return apply(intrinsic::logarithm_edges, {regular, x});
  return where(0 < x, where(x < infinity, regular, x), where(equals(x, 0), literal_like(x, -infinity), NAN));
}

/// The logarithm of x + `correction` * x, for a tiny correction.
Term regular_logarithm(Split x, std::optional<Term> correction) {
  const auto [f, exponent] = x;
  const auto [high, low] = ln2(f);
  const Term tiny = correction ? fused(exponent, low, *correction) : exponent * low;
  if (!is_wide(f)) {
    const Term curve = polynomial(f, {-0.0762317F, 0.12914729F, -0.132475F, 0.14180596F, -0.1660843F, 0.20002013F,
                                      -0.2500161F, 0.33333325F, -0.49999988F});
    return fused(exponent, high, f + fused(f * f, curve, tiny));
  }
  // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
  const Term s = f / (2 + f);
  const Term z = s * s;
  const Term rest =
      fused(z,
            polynomial(z, {0.14616576421644387, 0.15331711346672997, 0.18182889433757515, 0.22222211130560726,
                           0.28571428626001427, 0.3999999999989945, 0.666666666666667}),
            -f);
  return fused(exponent, high, f + fused(s, rest, tiny));
}

/// For |a| at least |b|, or a = 0.
Pair exact_sum(Term a, Term b) {
  const Term sum = a + b;
  return {sum, (a - sum) + b};
}

/// s = f / (2 + f), for which log(1 + f) = 2 atanh(s).
Pair atanh_operand(Term f) {
  const Term inverse = 1 / (2 + f);
  const Term s = f * inverse;
  return {s, fused(-s, f, fused(s, -2, f)) * inverse};
}

/// log2(x) of a float32, to about 30 bits.
Pair binary_logarithm(Split x) {
  constexpr Constant scale{2.88539F, 3.851926e-08F};  // 2 / ln(2)
  const auto [s, s_low] = atanh_operand(x.fraction);
  const Term z = s * s;
  const Term rest = fused(z, fused(s, polynomial(z, {0.14936069F, 0.19988777F, 0.33333388F}), s_low), s_low);
  const Term head = s * scale.high;
  const Pair mantissa = exact_sum(head, fused(rest, scale.high, fused(s, scale.low, fused(s, scale.high, -head))));
  const Pair whole = exact_sum(x.exponent, mantissa.high);
  return {whole.high, whole.low + mantissa.low};
}

/// log(x) / 2 of a float64, to about 63 bits. The high part has the terms up to s³ / 3.
Pair half_logarithm(Split x) {
  constexpr Constant third{1.0 / 3, 0x1p-54 / 3};
  const auto [s, s_low] = atanh_operand(x.fraction);
  const Term z = s * s;
  const Term cube = z * s;
  const Term cube_low = fused(fused(s, s, -z), s, fused(z, s, -cube));
  const Term head = fused(cube, third.high, s);
  const Term lost =
      fused(cube, third.high, s - head) + fused(cube_low, third.high, fused(fused(z, z, z), s_low, s_low));
  const Term series = polynomial(z, {0.06598275534324202, 0.06628396024337917, 0.07693379262420628, 0.09090892169401359,
                                     0.11111111260140749, 0.14285714285048653, 0.2000000000000113, third.low});
  const auto [high, low] = short_ln2(s);
  const Pair whole = exact_sum(x.exponent * (high / 2), head);
  return {whole.high, fused(cube, series, fused(x.exponent, low / 2, whole.low + lost))};
}

}  // namespace

Term logarithm(Term x) { return with_edges(regular_logarithm(split(x), std::nullopt), x); }

Term logarithm_of_one_plus(Term x) {
  const Term sum = 1 + x;
  return where(equals(sum, 1), x, with_edges(regular_logarithm(split_normal(sum), (x - (sum - 1)) / sum), sum));
}

Term power(Term x, Term y) {
  const Term a = magnitude(x);
  // A sign that is left makes the result NaN.
  const Term base = where(equals(floored(y), y), a, where(equals(x, -infinity), a, x));
  const auto [high, low] = is_wide(x) ? half_logarithm(split(a)) : binary_logarithm(split(a));
  const Term factor = is_wide(x) ? y + y : y;
  const Term product = factor * with_edges(high, base);
  const Term general = exponential_of_pair({product, fused(factor, low, fused(factor, high, -product))});
  const Term size = where(equals(base, 1), 1, where(equals(y, 0), 1, general));
  const Term is_odd = equals(magnitude(fused(apply(Primitive::round, {y * 0.5}), -2, y)), 1);
  return as_float(as_bits(size) | (as_bits(x) & as_bits(where(is_odd, literal_like(x, -0.0), 0))));
}

}  // namespace onefold::jit::terms
