#pragma once

#include <optional>

#include "compiler/ir/program.h"
#include "core/hash_index.h"

// Formulas that write instructions into a program.
namespace onefold::jit::terms {

/// Collects a program's instructions block by block.
class Writer {
 public:
  Writer(const Program& program, bool has_intrinsics)
      : members_(program.blocks.size()), has_intrinsics_(has_intrinsics) {}

  bool has_intrinsics() const { return has_intrinsics_; }

  const Instruction& operator[](int value) const { return code_[value]; }
  DType dtype(int value) const { return code_[value].dtype; }
  void enter(int block) { current_ = block; }

  int copy(const Instruction& instruction) { return append(instruction, current_); }

  /// In the first block where its operands are ready, so that work on a uniform exponent leaves the loop. An equal
  /// instruction there is used again, so a sine and a cosine share their work.
  int hoist(const Instruction& instruction);

  Program finish(Program program) const;

 private:
  int append(const Instruction& instruction, int block);

  std::vector<Instruction> code_;
  std::vector<int> blocks_;
  std::vector<std::vector<int>> members_;
  HashIndex hoisted_;
  int current_ = 0;
  bool has_intrinsics_;
};

/// A value of the program, or a literal that takes the dtype of the value it meets.
struct Term {
  Writer* writer = nullptr;
  int value = absent;
  double literal = 0;

  Term(double number) : literal(number) {}
  Term(Writer& owner, int number) : writer(&owner), value(number) {}
};

Term apply(Primitive primitive, std::initializer_list<Term> terms, std::optional<DType> result = std::nullopt);

/// For where no value gives a literal its dtype.
Term literal_like(Term x, double number);

/// Times `scale`, a power of two. The coefficients are listed from the highest power down.
Term polynomial(Term x, std::initializer_list<double> coefficients, double scale = 1);

/// `usual`, or where `is_rare` the library's function of `a` and `b`. That is called only if some lane wants it.
Term with_fallback(Term usual, Term is_rare, Primitive primitive, Term a, std::optional<Term> b = std::nullopt);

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
inline Term floored(Term a) { return apply(Primitive::floor, {a}); }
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
