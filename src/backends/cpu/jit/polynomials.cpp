#include "backends/cpu/jit/polynomials.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "backends/cpu/jit/terms.h"

// A float32 polynomial is a minimax fit of the relative error on the stated interval, with its coefficients rounded one
// at a time from the lowest power up. A float64 one is a Chebyshev fit. They are listed from the highest power down.

namespace onefold::jit {
namespace {

using namespace terms;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr float ln2_high = 0.6931472F;
constexpr float ln2_low = -1.9046542e-09F;
/// Adding this rounds to an integer n, and leaves n + 2 * 127 in the low bits.
constexpr float rounder = 0x1.8p23F + 254;
constexpr double wide_ln2_low = 2.3190468138462996e-17;
constexpr double wide_rounder = 0x1.8p52 + 1023;

/// Times `scale`, a power of two.
Term polynomial(Term x, std::initializer_list<double> coefficients, double scale = 1) {
  Term sum = scale * *coefficients.begin();
  for (const double coefficient : std::span(coefficients).subspan(1)) sum = fused(sum, x, scale * coefficient);
  return sum;
}

/// x * 2^n, for `rounded` = n + `rounder`. Two factors reach the subnormals and infinity with one rounding.
Term scaled(Term x, Term n, Term rounded) {
  if (x.writer->shifts_floats()) return x << n;
  const Term both = as_bits(rounded);
  const Term first = both >> 1;
  const Term part = x * as_float(first << 23);
  return part * as_float((both - first) << 23);
}

/// x - n ln(2), which lies within ±ln(2)/2 for the nearest whole n.
Term reduced(Term x, Term n) {
  if (is_wide(x)) return fused(n, -wide_ln2_low, fused(n, -std::numbers::ln2, x));
  return fused(n, -ln2_low, fused(n, -ln2_high, x));
}

/// exp(r) - 1, for a `reduced` r.
Term growth(Term r) {
  const Term curve =
      is_wide(r)
          ? polynomial(r, {2.091470707023068e-09, 2.510524515390137e-08, 2.755727359479737e-07, 2.755725533255441e-06,
                           2.4801587325585842e-05, 0.00019841269874873975, 0.0013888888888883737, 0.00833333333332612,
                           0.04166666666666667, 0.1666666666666667, 0.5})
          : polynomial(r, {0.00019761788F, 0.0013932323F, 0.008333546F, 0.041666493F, 0.16666666F, 0.5F});
  return fused(r * r, curve, r);
}

/// exp(x) / 2^n, for the whole n that brings it nearest to 1. It is multiplied by `scale`, a power of two.
Term exponential_near_one(Term x, Term n, double scale = 1) {
  const Term r = reduced(x, n);
  if (is_wide(x)) return scale == 1 ? 1 + growth(r) : fused(growth(r), scale, scale);
  return polynomial(r, {0.0013819826F, 0.008368687F, 0.041668277F, 0.16666521F, 0.49999994F, 1, 1}, scale);
}

/// 2^r, for a float32 r within ±½.
Term power_of_two_near_one(Term r) {
  return polynomial(r, {0.0001532679F, 0.0013391025F, 0.009618506F, 0.055503596F, 0.24022648F, 0.6931472F, 1});
}

/// Adding this rounds to an integer n, and leaves the exponent field of 2^n in the low bits.
double field_rounder(Term x) { return is_wide(x) ? wide_rounder : 0x1.8p23 + 127; }

/// x * 2^n, for `rounded` = n + `field_rounder`, where 2^n is a normal number.
Term scaled_in_range(Term x, Term n, Term rounded) {
  return x.writer->shifts_floats() ? x << n : x * as_float(as_bits(rounded) << (is_wide(x) ? 52 : 23));
}

/// exp(x) - 1, for an x that is known to be far from overflow and underflow.
Term exponential_less_one(Term x) {
  const Term rounded = fused(x, std::numbers::log2e, field_rounder(x));
  const Term scale = as_float(as_bits(rounded) << (is_wide(x) ? 52 : 23));
  return fused(scale, growth(reduced(x, rounded - field_rounder(x))), scale - 1);
}

Term wide_exponential(Term x) {
  x = clamped(x, -1100, 710);
  const Term n = fused(x, std::numbers::log2e, wide_rounder) - wide_rounder;
  const Term near_one = exponential_near_one(x, n);
  if (x.writer->shifts_floats()) return near_one << n;
  const Term first = fused(n, 0.5, wide_rounder);
  const Term second = n - (first - wide_rounder) + wide_rounder;
  return near_one * as_float(as_bits(first) << 52) * as_float(as_bits(second) << 52);
}

Term exponential(Term x) {
  if (is_wide(x)) return wide_exponential(x);
  const bool shifts = x.writer->shifts_floats();
  // So low that the result is 0 without being subnormal on the way, which is slow.
  x = shifts ? at_most(x, 89) : clamped(x, -170, 89);
  const Term rounded = fused(x, std::numbers::log2e, rounder);
  const Term n = rounded - rounder;
  const Term near_one = exponential_near_one(x, n);
  // A shift that underflows is slow even if it gives 0, but a shift of 0 is not. A mask's -inf makes that common.
  return scaled(shifts ? where(x < -104, 0, near_one) : near_one, n, rounded);
}

/// The same bits, for an x from -155 (in float64, -1100) to 0. One factor is then a constant, and costs nothing.
Term bounded_decay(Term x) {
  if (x.writer->shifts_floats()) return exponential(x);
  const int lift = is_wide(x) ? 600 : 100;
  const Term rounded = fused(x, std::numbers::log2e, field_rounder(x) + lift);
  const Term n = rounded - (field_rounder(x) + lift);
  return scaled_in_range(exponential_near_one(x, n, std::ldexp(1, -lift)), n, rounded);
}

/// exp(x), for an x that is never positive.
Term decay(Term x) { return bounded_decay(x.writer->shifts_floats() ? x : at_least(x, is_wide(x) ? -1100 : -155)); }

/// A positive, finite x is (1 + fraction) * 2^exponent, with 1 + fraction between √½ and √2.
struct Split {
  Term fraction, exponent;
};

Split split_normal(Term x) {
  constexpr int bits_of_root_half = 0x3f3504f3;
  const Term bits = as_bits(x);
  const Term exponent = (bits - bits_of_root_half) >> 23;
  return {as_float(bits - (exponent << 23)) - 1, apply(Primitive::cast, {exponent}, DType::float32)};
}

Split split(Term x) {
  const Term subnormal = x < std::numeric_limits<float>::min();
  const auto [fraction, exponent] = split_normal(x * where(subnormal, 0x1p23, 1));
  return {fraction, exponent - where(subnormal, 23, 0)};
}

/// The logarithm of x + `correction` * x, for a positive, finite x and a tiny correction. With one, x is normal.
Term narrow_logarithm(Term x, std::optional<Term> correction) {
  const auto [f, exponent] = correction ? split_normal(x) : split(x);
  const Term curve = polynomial(f, {-0.0762317F, 0.12914729F, -0.132475F, 0.14180596F, -0.1660843F, 0.20002013F,
                                    -0.2500161F, 0.33333325F, -0.49999988F});
  const Term small = fused(f * f, curve, correction ? fused(exponent, ln2_low, *correction) : exponent * ln2_low);
  return fused(exponent, ln2_high, f + small);
}

/// log(1 + f) = 2 atanh(s), with s = f / (2 + f), and 2 s = f - s f.
Term wide_logarithm(Term x, std::optional<Term> correction) {
  constexpr double bits_of_root_half = 0x3fe6a09ep32;
  const Term subnormal = x < std::numeric_limits<double>::min();
  const Term bits = as_bits(where(subnormal, x * 0x1p52, x));
  const Term exponent_bits = (bits - bits_of_root_half) & -0x1p52;
  const Term f = as_float(bits - exponent_bits) - 1;
  const Term biased = apply(Primitive::cast, {exponent_bits}, DType::float64) * 0x1p-52;
  const Term exponent = where(subnormal, biased - 52, biased);
  const Term s = f / (2 + f);
  const Term z = s * s;
  const Term rest =
      fused(z,
            polynomial(z, {0.14616576421644387, 0.15331711346672997, 0.18182889433757515, 0.22222211130560726,
                           0.28571428626001427, 0.3999999999989945, 0.666666666666667}),
            -f);
  const Term small = fused(s, rest, correction ? fused(exponent, wide_ln2_low, *correction) : exponent * wide_ln2_low);
  return fused(exponent, std::numbers::ln2, f + small);
}

Term logarithm(Term x, std::optional<Term> correction = std::nullopt) {
  const Term regular = is_wide(x) ? wide_logarithm(x, correction) : narrow_logarithm(x, correction);
  const Term is_zero = equals(x, 0);
  return where(0 < x, where(x < infinity, regular, x), where(is_zero, literal_like(x, -infinity), not_a_number));
}

Term logarithm_of_one_plus(Term x) {
  const Term sum = 1 + x;
  return where(equals(sum, 1), x, logarithm(sum, (x - (sum - 1)) / sum));
}

Term hyperbolic_tangent(Term x) {
  const Term a = at_most(magnitude(x), 20);  // from here on the result is 1
  const Term t = exponential_less_one(a + a);
  const Term ratio = t / (t + 2);
  if (!is_wide(x)) return with_sign_of(ratio, x);
  // Makes up for the rounding of the sum, whose reciprocal is (1 - ratio) / 2.
  const Term small = at_most(t, 0x1p30);  // for which the loss is found exactly
  return with_sign_of(fused(ratio * (small - (small + 2 - 2)), fused(ratio, 0.5, -0.5), ratio), x);
}

/// erfc(a) = exp(-a²) t P(t - ½) with t = 2 / (2 + a), for a from 0 to where the result is 0.
Term gaussian_tail(Term a) {
  a = at_most(a, is_wide(a) ? 27.4 : 10.1);
  const Term t = 2 / (2 + a);
  const Term factor =
      t * (is_wide(a)
               ? polynomial(t - 0.5,
                            {-0.04910632014180545, 0.06242482419172733,  0.050232864762928243,  -0.11715530428079857,
                             0.024353164111205125, 0.08371816043006323,  -0.08103129173057161,  0.0003829029616495492,
                             0.06658649167944149,  -0.0597946346481973,  -0.009330861205407924, 0.06604166299389695,
                             -0.04442526829656298, -0.03496918987305175, 0.07396856697591091,   -0.00879905611629653,
                             -0.08487339295123564, 0.05358694716003822,  0.09889958556969425,   -0.10366696107149655,
                             -0.17208529511240508, 0.14576892602743335,  0.5589441851120948,    0.6871606844138107,
                             0.5107913526210115})
               : polynomial(t - 0.5, {0.011623643F, -0.0677901F, 0.0467639F, 0.097361185F, -0.1030162F, -0.17201862F,
                                      0.14574723F, 0.5589428F, 0.68716085F, 0.51079136F}));
  const Term square = a * a;
  const Term corrected = fused(fused(-a, a, square), factor, factor);  // for the rounding of the square
  return bounded_decay(-square) * corrected;
}

Term complementary_error_function(Term x) {
  const Term tail = gaussian_tail(magnitude(x));
  return where(x < 0, 2 - tail, tail);
}

/// erfc(a) = 2^P(a - 1) for a float32 a from 1 to 4, where erf has reached 1. P is a fit of the absolute error.
Term coarse_gaussian_tail(Term a) {
  const Term exponent =
      polynomial(at_most(a, 4) - 1, {-0.0016706488F, 0.013056922F, -0.05922578F, -1.216503F, -3.807215F, -2.6684167F});
  const Term rounded = exponent + field_rounder(a);
  const Term n = rounded - field_rounder(a);
  return scaled_in_range(power_of_two_near_one(exponent - n), n, rounded);
}

Term error_function(Term x) {
  const Term a = magnitude(x);
  const Term far = 1 - (is_wide(x) ? gaussian_tail(a) : coarse_gaussian_tail(a));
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

/// A sum of two floats, which holds about 30 good bits.
struct Pair {
  Term high, low;
};

/// For |a| at least |b|, or a = 0.
Pair exact_sum(Term a, Term b) {
  const Term sum = a + b;
  return {sum, (a - sum) + b};
}

/// log2(1 + f) = (2 / ln 2) atanh(s), with s = f / (2 + f).
Pair binary_logarithm(Term x) {
  constexpr float scale_high = 2.88539F;
  constexpr float scale_low = 3.851926e-08F;
  const auto [f, exponent] = split(x);
  const Term inverse = 1 / (2 + f);
  const Term s = f * inverse;
  const Term s_low = fused(-s, f, fused(s, -2, f)) * inverse;
  const Term z = s * s;
  const Term rest = fused(z, fused(s, polynomial(z, {0.14936069F, 0.19988777F, 0.33333388F}), s_low), s_low);
  const Term head = s * scale_high;
  const Pair mantissa = exact_sum(head, fused(rest, scale_high, fused(s, scale_low, fused(s, scale_high, -head))));
  const Pair whole = exact_sum(exponent, mantissa.high);
  return {whole.high, whole.low + mantissa.low};
}

Term power(Term x, Term y) {
  const Term a = magnitude(x);
  const auto [high, low] = binary_logarithm(a);
  y = clamped(y, -1e30, 1e30);  // these act as infinities do, but times 0 they give 0
  const Term product = y * high;
  const Term error = clamped(fused(y, low, fused(y, high, -product)), -1, 1);
  const Term t = clamped(where(equals(a, 0), y * -infinity, where(a < infinity, product, y * a)), -245, 131);
  const Term rounded = t + rounder;
  const Term n = rounded - rounder;
  const Term size = scaled(power_of_two_near_one((t - n) + error), n, rounded);

  const auto is_whole = [](Term v) { return equals(apply(Primitive::floor, {v}), v); };
  const Term odd_sign = as_bits(where(is_whole(y), where(is_whole(y * 0.5), 0.0, -0.0), 0.0));
  const Term poison = as_bits(where(is_whole(y), 0, not_a_number));
  const Term bits = as_bits(size) | (as_bits(x) & odd_sign);
  return where(equals(x, 1) | equals(y, 0), 1, as_float(where((x < 0) & (a < infinity), bits | poison, bits)));
}

/// In float64, where two parts of π reduce all but huge angles. Those go to the library.
Term sine_or_cosine(Primitive primitive, Term x) {
  constexpr double whole_rounder = 0x1.8p52;
  constexpr double pi_low = 1.2246467991473532e-16;
  const bool is_sine = primitive == Primitive::sin;
  const Term angle = widened(x);
  const Term rounded = is_sine ? fused(angle, std::numbers::inv_pi, whole_rounder)
                               : fused(angle, std::numbers::inv_pi, 0.5) + whole_rounder;
  const Term half_turns = is_sine ? rounded - whole_rounder : rounded - whole_rounder - 0.5;
  const Term r = fused(half_turns, -pi_low, fused(half_turns, -std::numbers::pi, angle));  // within ±π/2
  const Term sine = r * polynomial(r * r, {2.6057615687664497e-06, -0.0001980959474820014, 0.0083330661419801,
                                           -0.16666659546694423, 1});
  const Term near = narrowed(as_float(as_bits(sine) ^ (as_bits(rounded) << 63)));
  const Term is_huge = 0x1p36 < magnitude(x);
  Instruction fallback{.opcode = Opcode::compute, .primitive = primitive, .operands = {x.value, is_huge.value, absent}};
  return where(is_huge, {*x.writer, x.writer->hoist(fallback)}, near);
}

/// A whole number of quarter turns, plus the arctangent of a slope within ±1. The sum is made in float64.
Term angle_of(Term y, Term x) {
  const Term rise = magnitude(y);
  const Term run = magnitude(x);
  const Term is_steep = run < rise;
  const Term is_leftward = as_bits(x) < 0;
  const Term ratio = where(is_steep, run, rise) / where(is_steep, rise, run);
  const Term size = where(equals(rise, run), where(equals(run, 0), 0, 1), ratio);
  const Term slope = widened(where(is_steep ^ is_leftward, -size, size));
  const Term rest =
      slope * polynomial(slope * slope, {-0.0017936203068342198, 0.010914599544436146, -0.031177834440255084,
                                         0.05795758228897645, -0.08403449681002732, 0.10952185557964092,
                                         -0.14264241639562053, 0.19998548280533532, -0.33333299089002705, 1});
  const Term quarters = widened(where(is_steep, 1, where(is_leftward, 2, 0)));
  return with_sign_of(narrowed(fused(quarters, std::numbers::pi / 2, rest)), y);
}

std::optional<Term> expand(const Instruction& x, Term a, Term b) {
  const Primitive primitive = x.primitive;
  if (primitive == Primitive::exp) return x.decays ? decay(a) : exponential(a);
  if (primitive == Primitive::log) return logarithm(a);
  if (primitive == Primitive::log1p) return logarithm_of_one_plus(a);
  if (primitive == Primitive::tanh) return hyperbolic_tangent(a);
  if (primitive == Primitive::erf) return error_function(a);
  if (primitive == Primitive::erfc) return complementary_error_function(a);
  if (primitive == Primitive::pow && !is_wide(a)) return power(a, b);
  if (primitive == Primitive::atan2 && !is_wide(a)) return angle_of(a, b);
  if ((primitive == Primitive::sin || primitive == Primitive::cos) && !is_wide(a)) return sine_or_cosine(primitive, a);
  return std::nullopt;
}

}  // namespace

Program inline_polynomials(const Program& program, bool shifts_floats) {
  Writer writer(program, shifts_floats);
  std::vector<int> numbers(program.code.size());
  for (int block = 0; block < std::ssize(program.blocks); ++block) {
    writer.enter(block);
    for (int i = program.blocks[block].begin; i < program.blocks[block].end; ++i) {
      const Instruction instruction = program.code[i].renumbered(numbers);
      const bool is_candidate = instruction.opcode == Opcode::compute && is_floating(instruction.dtype);
      const std::optional<Term> expanded =
          is_candidate ? expand(instruction, {writer, instruction.operands[0]}, {writer, instruction.operands[1]})
                       : std::nullopt;
      numbers[i] = expanded ? expanded->value : writer.copy(instruction);
    }
  }
  return writer.finish(program);
}

}  // namespace onefold::jit
