#pragma once

#include <optional>

#include "compiler/ir/program.h"

// Formulas that write instructions into a program.
namespace onefold::jit::terms {

/// Collects a program's instructions block by block.
class Writer {
 public:
  Writer(const Program& program, bool shifts_floats) : members_(program.blocks.size()), shifts_floats_(shifts_floats) {}

  bool shifts_floats() const { return shifts_floats_; }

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
  bool shifts_floats_;
};

/// A value of the program, or a literal that takes the dtype of the value it meets.
struct Term {
  Writer* writer = nullptr;
  int value = absent;
  double literal = 0;

  Term(double number) : literal(number) {}
  Term(Writer& owner, int number) : writer(&owner), value(number) {}
};

inline Term apply(Primitive primitive, std::initializer_list<Term> terms, std::optional<DType> result = std::nullopt) {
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

/// For where no value gives a literal its dtype.
inline Term literal_like(Term x, double number) {
  const DType dtype = x.writer->dtype(x.value);
  return {*x.writer, x.writer->hoist({.dtype = dtype, .bits = bits_of(number, dtype)})};
}

inline Term operator+(Term a, Term b) { return apply(Primitive::add, {a, b}); }
inline Term operator-(Term a, Term b) { return apply(Primitive::sub, {a, b}); }
inline Term operator*(Term a, Term b) { return apply(Primitive::mul, {a, b}); }
inline Term operator/(Term a, Term b) { return apply(Primitive::div, {a, b}); }
inline Term operator-(Term a) { return apply(Primitive::neg, {a}); }
inline Term operator<<(Term a, Term count) { return apply(Primitive::shl, {a, count}); }
inline Term operator>>(Term a, Term count) { return apply(Primitive::shr, {a, count}); }
inline Term operator&(Term a, Term b) { return apply(Primitive::bit_and, {a, b}); }
inline Term operator|(Term a, Term b) { return apply(Primitive::bit_or, {a, b}); }
inline Term operator^(Term a, Term b) { return apply(Primitive::bit_xor, {a, b}); }
inline Term operator<(Term a, Term b) { return apply(Primitive::lt, {a, b}, DType::bool_); }
inline Term equals(Term a, Term b) { return apply(Primitive::eq, {a, b}, DType::bool_); }
inline Term fused(Term a, Term b, Term c) { return apply(Primitive::fma, {a, b, c}); }
inline Term where(Term condition, Term a, Term b) { return apply(Primitive::select, {condition, a, b}); }
inline Term magnitude(Term a) { return apply(Primitive::abs, {a}); }
inline Term with_sign_of(Term a, Term b) { return apply(Primitive::copysign, {a, b}); }
inline Term at_most(Term a, double high) { return apply(Primitive::min, {a, high}); }
inline Term at_least(Term a, double low) { return apply(Primitive::max, {a, low}); }
inline Term clamped(Term a, double low, double high) { return at_most(at_least(a, low), high); }
inline Term widened(Term a) { return apply(Primitive::cast, {a}, DType::float64); }
inline Term narrowed(Term a) { return apply(Primitive::cast, {a}, DType::float32); }
inline bool is_wide(Term a) { return size_of(a.writer->dtype(a.value)) == 8; }
inline Term as_bits(Term a) { return apply(Primitive::bitcast, {a}, is_wide(a) ? DType::int64 : DType::int32); }
inline Term as_float(Term a) { return apply(Primitive::bitcast, {a}, is_wide(a) ? DType::float64 : DType::float32); }

}  // namespace onefold::jit::terms
