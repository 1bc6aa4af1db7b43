#include "backends/cpu/jit/terms.h"

#include <utility>

namespace onefold::jit::terms {

int Writer::hoist(const Instruction& instruction) {
  int block = 0;
  for (const int operand : instruction.used()) {
    block = std::max(block, code_[operand].opcode == Opcode::reduce ? current_ : blocks_[operand]);
  }
  const std::uint64_t hash =
      mixed_all(mixed(mixed(0, instruction.bits), static_cast<int>(instruction.primitive)), instruction.operands);
  const int known = hoisted_.find(hash, [&](int i) { return code_[i] == instruction && blocks_[i] == block; });
  if (known != HashIndex::none) return known;
  hoisted_.insert(hash, static_cast<int>(code_.size()));
  return append(instruction, block);
}

Program Writer::finish(Program program) const {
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

int Writer::append(const Instruction& instruction, int block) {
  members_[block].push_back(static_cast<int>(code_.size()));
  code_.push_back(instruction);
  blocks_.push_back(block);
  return members_[block].back();
}

Term apply(Primitive primitive, std::initializer_list<Term> terms, std::optional<DType> result) {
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

Term literal_like(Term x, double number) {
  const DType dtype = x.writer->dtype(x.value);
  return {*x.writer, x.writer->hoist({.dtype = dtype, .bits = bits_of(number, dtype)})};
}

Term polynomial(Term x, std::initializer_list<double> coefficients, double scale) {
  std::span<const double> rest = coefficients;
  Term sum = scale * rest[0];
  rest = rest.subspan(1);
  // The even and the odd powers make two chains of half the latency. The last steps decide the error, and stay plain.
  constexpr std::size_t many_steps = 10;
  constexpr std::size_t plain_steps = 2;
  if (rest.size() >= many_steps) {
    const Term square = x * x;
    Term other = scale * rest[0];
    for (rest = rest.subspan(1); rest.size() > plain_steps; rest = rest.subspan(1)) {
      sum = std::exchange(other, fused(sum, square, scale * rest[0]));
    }
    sum = fused(sum, x, other);
  }
  for (const double coefficient : rest) sum = fused(sum, x, scale * coefficient);
  return sum;
}

Term with_fallback(Term usual, Term is_rare, Primitive primitive, Term a, std::optional<Term> b) {
  const DType dtype = a.writer->dtype(a.value);
  return where(is_rare, b ? apply(primitive, {a, *b, is_rare}, dtype) : apply(primitive, {a, is_rare}, dtype), usual);
}

Term operator+(const Term& a, const Term& b) { return apply(Primitive::add, {a, b}); }
Term operator-(const Term& a, const Term& b) { return apply(Primitive::sub, {a, b}); }
Term operator*(const Term& a, const Term& b) { return apply(Primitive::mul, {a, b}); }
Term operator/(const Term& a, const Term& b) { return apply(Primitive::div, {a, b}); }
Term operator-(const Term& a) { return apply(Primitive::neg, {a}); }
Term operator<<(const Term& a, const Term& count) { return apply(Primitive::shl, {a, count}); }
Term operator>>(const Term& a, const Term& count) { return apply(Primitive::shr, {a, count}); }
Term operator&(const Term& a, const Term& b) { return apply(Primitive::bit_and, {a, b}); }
Term operator|(const Term& a, const Term& b) { return apply(Primitive::bit_or, {a, b}); }
Term operator^(const Term& a, const Term& b) { return apply(Primitive::bit_xor, {a, b}); }
Term operator<(const Term& a, const Term& b) { return apply(Primitive::lt, {a, b}, DType::bool_); }
Term equals(const Term& a, const Term& b) { return apply(Primitive::eq, {a, b}, DType::bool_); }
Term fused(const Term& a, const Term& b, const Term& c) { return apply(Primitive::fma, {a, b, c}); }
Term where(const Term& condition, const Term& a, const Term& b) { return apply(Primitive::select, {condition, a, b}); }
Term magnitude(const Term& a) { return apply(Primitive::abs, {a}); }
Term floored(const Term& a) { return apply(Primitive::floor, {a}); }
Term with_sign_of(const Term& a, const Term& b) { return apply(Primitive::copysign, {a, b}); }
Term at_most(const Term& a, double high) { return apply(Primitive::min, {a, high}); }
Term at_least(const Term& a, double low) { return apply(Primitive::max, {a, low}); }
Term clamped(const Term& a, double low, double high) { return at_most(at_least(a, low), high); }
Term widened(const Term& a) { return apply(Primitive::cast, {a}, DType::float64); }
Term narrowed(const Term& a) { return apply(Primitive::cast, {a}, DType::float32); }
bool is_wide(const Term& a) { return size_of(a.writer->dtype(a.value)) == 8; }
Term as_bits(const Term& a) { return apply(Primitive::bitcast, {a}, is_wide(a) ? DType::int64 : DType::int32); }
Term as_float(const Term& a) { return apply(Primitive::bitcast, {a}, is_wide(a) ? DType::float64 : DType::float32); }

}  // namespace onefold::jit::terms
