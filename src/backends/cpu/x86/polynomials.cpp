#include "backends/cpu/x86/polynomials.h"

#include <limits>
#include <numbers>

// Each polynomial is a minimax fit of the relative error on the stated interval, with its coefficients rounded to
// float32 one at a time from the lowest power up. They are listed from the highest power down.

namespace onefold::x86 {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr float ln2_high = 0.6931472F;
constexpr float ln2_low = -1.9046542e-09F;
/// Adding this rounds to an integer n, and leaves n + 2 * 127 in the low bits.
constexpr float rounder = 0x1.8p23F + 254;

/// Collects a program's instructions block by block.
class Writer {
 public:
  explicit Writer(const Program& program) : members_(program.blocks.size()) {}

  DType dtype(int value) const { return code_[value].dtype; }
  void enter(int block) { current_ = block; }

  int copy(const Instruction& instruction) { return append(instruction, current_); }

  /// In the first block where its operands are ready, so that work on a uniform exponent leaves the loop.
  int hoist(const Instruction& instruction) {
    int block = 0;
    for (const int operand : instruction.used()) {
      block = std::max(block, code_[operand].opcode == Opcode::reduce ? current_ : blocks_[operand]);
    }
    return append(instruction, block);
  }

  Program finish(Program program) const {
    program.code.clear();
    std::vector<int> numbers(code_.size());
    for (std::size_t block = 0; block < members_.size(); ++block) {
      program.blocks[block].begin = static_cast<int>(program.code.size());
      for (const int member : members_[block]) {
        numbers[member] = static_cast<int>(program.code.size());
        program.code.push_back(code_[member].renumbered(numbers));
      }
      program.blocks[block].end = static_cast<int>(program.code.size());
    }
    return program;
  }

 private:
  int append(const Instruction& instruction, int block) {
    members_[block].push_back(static_cast<int>(code_.size()));
    code_.push_back(instruction);
    blocks_.push_back(block);
    return members_[block].back();
  }

  std::vector<Instruction> code_;
  std::vector<int> blocks_;
  std::vector<std::vector<int>> members_;
  int current_ = 0;
};

/// A value of the program, or a literal that takes the dtype of the value it meets.
struct Term {
  Writer* writer = nullptr;
  int value = absent;
  double literal = 0;

  Term(double number) : literal(number) {}
  Term(Writer& owner, int number) : writer(&owner), value(number) {}
};

Term apply(Primitive primitive, std::initializer_list<Term> terms, std::optional<DType> result = std::nullopt) {
  Writer& writer = *std::ranges::find_if(terms, &Term::writer)->writer;
  DType dtype = DType::float32;
  for (const Term& term : std::span(terms).subspan(primitive == Primitive::select ? 1 : 0)) {
    if (term.writer != nullptr) dtype = writer.dtype(term.value);
  }
  Instruction instruction{.opcode = Opcode::compute, .dtype = result.value_or(dtype), .primitive = primitive};
  std::ranges::transform(terms, instruction.operands.begin(), [&](const Term& term) {
    return term.writer != nullptr ? term.value : writer.hoist({.dtype = dtype, .bits = bits_of(term.literal, dtype)});
  });
  return {writer, writer.hoist(instruction)};
}

Term operator+(Term a, Term b) { return apply(Primitive::add, {a, b}); }
Term operator-(Term a, Term b) { return apply(Primitive::sub, {a, b}); }
Term operator*(Term a, Term b) { return apply(Primitive::mul, {a, b}); }
Term operator/(Term a, Term b) { return apply(Primitive::div, {a, b}); }
Term operator-(Term a) { return apply(Primitive::neg, {a}); }
Term operator<<(Term a, Term count) { return apply(Primitive::shl, {a, count}); }
Term operator>>(Term a, Term count) { return apply(Primitive::shr, {a, count}); }
Term operator&(Term a, Term b) { return apply(Primitive::bit_and, {a, b}); }
Term operator|(Term a, Term b) { return apply(Primitive::bit_or, {a, b}); }
Term operator<(Term a, Term b) { return apply(Primitive::lt, {a, b}, DType::bool_); }
Term equals(Term a, Term b) { return apply(Primitive::eq, {a, b}, DType::bool_); }
Term fused(Term a, Term b, Term c) { return apply(Primitive::fma, {a, b, c}); }
Term where(Term condition, Term a, Term b) { return apply(Primitive::select, {condition, a, b}); }
Term magnitude(Term a) { return apply(Primitive::abs, {a}); }
Term with_sign_of(Term a, Term b) { return apply(Primitive::copysign, {a, b}); }
Term clamped(Term a, double low, double high) { return apply(Primitive::min, {apply(Primitive::max, {a, low}), high}); }
Term as_bits(Term a) { return apply(Primitive::bitcast, {a}, DType::int32); }
Term as_float(Term a) { return apply(Primitive::bitcast, {a}, DType::float32); }

Term polynomial(Term x, std::initializer_list<float> coefficients) {
  Term sum = *coefficients.begin();
  for (const float coefficient : std::span(coefficients).subspan(1)) sum = fused(sum, x, coefficient);
  return sum;
}

/// x * 2^n, for `rounded` = n + `rounder`. Two factors reach the subnormals and infinity with one rounding.
Term scaled(Term x, Term rounded) {
  const Term both = as_bits(rounded);
  const Term first = both >> 1;
  const Term part = x * as_float(first << 23);
  return part * as_float((both - first) << 23);
}

Term exponential(Term x) {
  x = clamped(x, -170, 89);  // so low that the result is 0 without being subnormal on the way, which is slow
  const Term rounded = fused(x, std::numbers::log2e, rounder);
  const Term n = rounded - rounder;
  const Term r = fused(n, -ln2_low, fused(n, -ln2_high, x));  // within ±ln(2)/2
  return scaled(polynomial(r, {0.0013819826F, 0.008368687F, 0.041668277F, 0.16666521F, 0.49999994F, 1, 1}), rounded);
}

/// A positive, finite x is (1 + fraction) * 2^exponent, with 1 + fraction between √½ and √2.
struct Split {
  Term fraction, exponent;
};

Split split(Term x) {
  constexpr int bits_of_root_half = 0x3f3504f3;
  const Term subnormal = x < std::numeric_limits<float>::min();
  const Term bits = as_bits(x * where(subnormal, 0x1p23, 1));
  const Term exponent = (bits - bits_of_root_half) >> 23;
  return {as_float(bits - (exponent << 23)) - 1,
          apply(Primitive::cast, {exponent}, DType::float32) - where(subnormal, 23, 0)};
}

/// The logarithm of x + `correction` * x, for a tiny correction.
Term logarithm(Term x, std::optional<Term> correction = std::nullopt) {
  const auto [f, exponent] = split(x);
  const Term curve = polynomial(f, {-0.0762317F, 0.12914729F, -0.132475F, 0.14180596F, -0.1660843F, 0.20002013F,
                                    -0.2500161F, 0.33333325F, -0.49999988F});
  const Term small = fused(f * f, curve, correction ? fused(exponent, ln2_low, *correction) : exponent * ln2_low);
  const Term regular = fused(exponent, ln2_high, f + small);
  return where(0 < x, where(x < infinity, regular, x), where(equals(x, 0), -infinity, not_a_number));
}

Term logarithm_of_one_plus(Term x) {
  const Term sum = 1 + x;
  return where(equals(sum, 1), x, logarithm(sum, (x - (sum - 1)) / sum));
}

Term hyperbolic_tangent(Term x) {
  const Term a = magnitude(x);
  const Term far = 1 - 2 / (exponential(a + a) + 1);
  const Term z = a * a;
  const Term near =
      fused(a * z, polynomial(z, {-0.005715355F, 0.02064901F, -0.05374299F, 0.13331485F, -0.33333284F}), a);
  return with_sign_of(where(a < 0.625, near, far), x);
}

/// erfc(a) = exp(-a²) t P(t - ½) with t = 2 / (2 + a), for a from 0 to where the result is 0.
Term gaussian_tail(Term a) {
  a = apply(Primitive::min, {a, 10.1});
  const Term t = 2 / (2 + a);
  const Term factor = t * polynomial(t - 0.5, {0.011623643F, -0.0677901F, 0.0467639F, 0.097361185F, -0.1030162F,
                                               -0.17201862F, 0.14574723F, 0.5589428F, 0.68716085F, 0.51079136F});
  const Term square = a * a;
  const Term corrected = fused(fused(-a, a, square), factor, factor);  // for the rounding of the square
  return exponential(-square) * corrected;
}

Term complementary_error_function(Term x) {
  const Term tail = gaussian_tail(magnitude(x));
  return where(x < 0, 2 - tail, tail);
}

Term error_function(Term x) {
  const Term a = magnitude(x);
  const Term far = 1 - gaussian_tail(a);
  const Term near = fused(a,
                          polynomial(a * a, {7.806903e-05F, -0.0007997853F, 0.005187162F, -0.026853347F, 0.11283579F,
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
  const Term r = (t - (rounded - rounder)) + error;  // within ±½
  const Term size = scaled(
      polynomial(r, {0.0001532679F, 0.0013391025F, 0.009618506F, 0.055503596F, 0.24022648F, 0.6931472F, 1}), rounded);

  const auto is_whole = [](Term v) { return equals(apply(Primitive::floor, {v}), v); };
  const Term odd_sign = as_bits(where(is_whole(y), where(is_whole(y * 0.5), 0.0, -0.0), 0.0));
  const Term poison = as_bits(where(is_whole(y), 0, not_a_number));
  const Term bits = as_bits(size) | (as_bits(x) & odd_sign);
  return where(equals(x, 1) | equals(y, 0), 1, as_float(where((x < 0) & (a < infinity), bits | poison, bits)));
}

std::optional<Term> expand(Primitive primitive, Term a, Term b) {
  if (primitive == Primitive::exp) return exponential(a);
  if (primitive == Primitive::log) return logarithm(a);
  if (primitive == Primitive::log1p) return logarithm_of_one_plus(a);
  if (primitive == Primitive::tanh) return hyperbolic_tangent(a);
  if (primitive == Primitive::erf) return error_function(a);
  if (primitive == Primitive::erfc) return complementary_error_function(a);
  if (primitive == Primitive::pow) return power(a, b);
  return std::nullopt;
}

}  // namespace

Program inline_polynomials(const Program& program) {
  Writer writer(program);
  std::vector<int> numbers(program.code.size());
  for (int block = 0; block < std::ssize(program.blocks); ++block) {
    writer.enter(block);
    for (int i = program.blocks[block].begin; i < program.blocks[block].end; ++i) {
      const Instruction instruction = program.code[i].renumbered(numbers);
      const bool is_candidate = instruction.opcode == Opcode::compute && instruction.dtype == DType::float32;
      const std::optional<Term> expanded =
          is_candidate
              ? expand(instruction.primitive, {writer, instruction.operands[0]}, {writer, instruction.operands[1]})
              : std::nullopt;
      numbers[i] = expanded ? expanded->value : writer.copy(instruction);
    }
  }
  return writer.finish(program);
}

}  // namespace onefold::x86
