#include "backends/cpu/jit/polynomials.h"

#include "backends/cpu/jit/functions.h"

namespace onefold::jit {
namespace {

using namespace terms;

/// While floats hold every whole number up to the quotient, that is at most 1 too large, and what it leaves is exact.
Term remainder_of(Term x, Term y) {
  const Term a = magnitude(x);
  const Term b = magnitude(y);
  const Term quotient = floored(a / b);
  // An infinite divisor has a quotient of 0.
  const Term largest = at_most(b, is_wide(x) ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max());
  const Term rest = fused(-quotient, largest, a);
  const Term usual = with_sign_of(where(rest < 0, rest + b, rest), x);
  return with_fallback(usual, (is_wide(x) ? 0x1p53 : 0x1p24) - 1 < quotient, Primitive::rem, x, y);
}

/// A choice between x and -x that is never positive only sets the sign bit.
Term simplified_decay(Term exponent) {
  Writer& writer = *exponent.writer;
  const Instruction choice = writer[exponent.value];
  if (!choice.is(Primitive::select)) return exponent;
  const Term x(writer, choice.operands[1]);
  const Instruction other = writer[choice.operands[2]];
  if (!other.is(Primitive::neg) || other.operands[0] != x.value) return exponent;
  return as_float(as_bits(x) | as_bits(literal_like(x, -0.0)));
}

std::optional<Term> expand(const Instruction& x, Term a, Term b) {
  switch (x.primitive) {
    case Primitive::rem: return remainder_of(a, b);
    case Primitive::exp: return x.decays ? decay(simplified_decay(a)) : exponential(a);
    case Primitive::expm1: return exponential_less_one(a);
    case Primitive::log: return logarithm(a);
    case Primitive::log1p: return logarithm_of_one_plus(a);
    case Primitive::sin:
    case Primitive::cos: return sine_or_cosine(x.primitive, a);
    case Primitive::tanh: return hyperbolic_tangent(a);
    case Primitive::erf: return error_function(a);
    case Primitive::erfc: return complementary_error_function(a);
    case Primitive::pow: return power(a, b);
    case Primitive::atan2: return angle_of(a, b);
    default: return std::nullopt;
  }
}

}  // namespace

Program inline_polynomials(const Program& program, bool has_intrinsics) {
  Writer writer(program, has_intrinsics);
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
