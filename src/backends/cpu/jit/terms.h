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

Term operator+(const Term& a, const Term& b);
Term operator-(const Term& a, const Term& b);
Term operator*(const Term& a, const Term& b);
Term operator/(const Term& a, const Term& b);
Term operator-(const Term& a);
Term operator<<(const Term& a, const Term& count);
Term operator>>(const Term& a, const Term& count);
Term operator&(const Term& a, const Term& b);
Term operator|(const Term& a, const Term& b);
Term operator^(const Term& a, const Term& b);
Term operator<(const Term& a, const Term& b);
Term equals(const Term& a, const Term& b);
Term fused(const Term& a, const Term& b, const Term& c);
Term where(const Term& condition, const Term& a, const Term& b);
Term magnitude(const Term& a);
Term floored(const Term& a);
Term with_sign_of(const Term& a, const Term& b);
Term at_most(const Term& a, double high);
Term at_least(const Term& a, double low);
Term clamped(const Term& a, double low, double high);
Term widened(const Term& a);
Term narrowed(const Term& a);
bool is_wide(const Term& a);
Term as_bits(const Term& a);
Term as_float(const Term& a);

}  // namespace onefold::jit::terms
