#pragma once

#include "backends/cpu/x86/arithmetic.h"

namespace onefold::x86 {

/// One scan along a row. Each result is the total of a prefix plus a running total of what follows it, so sums of
/// positive terms never fall, and a term of zero repeats the sum before it.
class Scanner {
 public:
  Scanner(Machine& machine, Arithmetic& arithmetic, const Instruction& scan, bool compensates);

  /// What it carries from one turn of the loop to the next.
  std::span<const Vreg> variables() const { return std::span(variables_).first(compensates_ ? 2 : 1); }
  /// Before the row.
  void start();
  /// The running totals of the terms in hand.
  Lanes advance(const Lanes& terms, Width width);

 private:
  Vreg join(Vreg earlier, Vreg later);
  Vreg within_register(Vreg x);
  /// Element `source(i)` of `x` in each element i, or the identity where that is `absent`.
  Vreg shuffled(Vreg x, const std::function<int(int)>& source);

  Machine& m_;
  Arithmetic& arithmetic_;
  DType dtype_;
  Primitive combiner_;
  bool compensates_;
  Vreg identity_;
  std::array<Vreg, 2> variables_;  ///< The total so far, and what that has lost to rounding.
};

}  // namespace onefold::x86
