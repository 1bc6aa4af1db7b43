#include "backends/cpu/jit/integer_division.h"

#include "backends/cpu/jit/terms.h"

namespace onefold::jit {
namespace {

using namespace terms;  // NOLINT(google-build-using-namespace): the operators of formulas

struct Division {
  Term quotient, remainder;
};

Term cast_to(DType dtype, Term x) { return apply(Primitive::cast, {x}, dtype); }

/// `numerator / divisor`, or 0 for a divisor of 0.
Term reciprocal(double numerator, Term divisor) { return where(equals(divisor, 0), 0, numerator / divisor); }

/// The float has at least 8 bits to spare. So a product that is a little too large passes a whole quotient, and stays
/// short of the next.
Division divide_narrow(Term a, Term b, DType dtype) {
  const bool is_short = size_of(dtype) < 4;
  const DType real = is_short ? DType::float32 : DType::float64;
  const Term ratio = cast_to(real, a) * reciprocal(1 + (is_short ? 0x1p-20 : 0x1p-48), cast_to(real, b));
  const Term whole = is_unsigned(dtype) ? floored(ratio) : with_sign_of(floored(magnitude(ratio)), ratio);
  // The sum has the quotient in its low bits, where it wraps as it should.
  const Term quotient = cast_to(dtype, as_bits(whole + (is_short ? 0x1.8p23 : 0x1.8p52)));
  return {quotient, a - quotient * b};
}

/// Each estimate is a little too small. The first is short by less than 2^17, and the second by at most 1.
Division divide_uint64(Term a, Term b) {
  const Term inverse = reciprocal(1 - 0x1p-50, widened(b));
  const auto whole_in_low_bits = [](Term x) { return cast_to(DType::uint64, as_bits(floored(x) + 0x1p52)); };
  const Term first = whole_in_low_bits(widened(a) * (inverse * 0x1p-16)) << 16;
  const Term rest = a - first * b;
  const Term second = whole_in_low_bits(widened(rest) * inverse) & 0xffffffff;
  const Term last = rest - second * b;
  const Term is_short = b - 1 < last;
  return {first + where(is_short, second + 1, second), where(is_short, last - b, last)};
}

Division divide(Term a, Term b, DType dtype) {
  if (size_of(dtype) < 8) return divide_narrow(a, b, dtype);
  if (is_unsigned(dtype)) return divide_uint64(a, b);
  const auto [quotient, remainder] =
      divide_uint64(cast_to(DType::uint64, magnitude(a)), cast_to(DType::uint64, magnitude(b)));
  const auto with_sign = [&](Term size, Term sign) {
    const Term value = cast_to(dtype, size);
    return where(sign < 0, -value, value);
  };
  return {with_sign(quotient, a ^ b), with_sign(remainder, a)};
}

bool divides_integers(const Instruction& x) {
  return (x.is(Primitive::div) || x.is(Primitive::rem)) && is_integer(x.dtype);
}

Term formula(const Instruction& x, Term a, Term b) {
  const auto [quotient, remainder] = divide(a, b, x.dtype);
  return x.is(Primitive::div) ? quotient : where(equals(b, 0), 0, remainder);
}

}  // namespace

Program inline_integer_division(const Program& program) {
  if (std::ranges::none_of(program.code, divides_integers)) return program;
  Writer writer(program, false);
  std::vector<int> numbers(program.code.size());
  for (int block = 0; block < std::ssize(program.blocks); ++block) {
    writer.enter(block);
    for (int i = program.blocks[block].begin; i < program.blocks[block].end; ++i) {
      const Instruction x = program.code[i].renumbered(numbers);
      numbers[i] =
          divides_integers(x) ? formula(x, {writer, x.operands[0]}, {writer, x.operands[1]}).value : writer.copy(x);
    }
  }
  return writer.finish(program);
}

}  // namespace onefold::jit
