#pragma once

#include <algorithm>
#include <vector>

#include "compiler/ir/kernel.h"

namespace onefold {

/// What each instruction of a kernel depends on.
struct Dependence {
  std::vector<bool> follows;  ///< It is a reduction, or needs the result of one.
  std::vector<bool> varies;   ///< It changes along the reduced axes.
};

/// `moves` says whether an access changes along the reduced axes.
template <class Predicate>
Dependence dependence_in(const Kernel& kernel, const Predicate& moves) {
  Dependence result;
  for (const Instruction& x : kernel.code) {
    const auto any_operand = [&](const std::vector<bool>& flags) {
      return std::ranges::any_of(x.used(), [&](int operand) { return flags[operand]; });
    };
    const bool reduces = x.opcode == Opcode::reduce;
    result.follows.push_back(reduces || any_operand(result.follows));
    result.varies.push_back(!reduces &&
                            (any_operand(result.varies) || (x.has_access() && moves(kernel.accesses[x.slot]))));
  }
  return result;
}

}  // namespace onefold
