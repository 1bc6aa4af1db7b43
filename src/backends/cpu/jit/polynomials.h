#pragma once

#include "compiler/ir/program.h"

namespace onefold::jit {

/// Replaces exp, log, log1p, tanh, erf, erfc, and float32 pow, sin, cos and atan2 by arithmetic. It relies on a true
/// fused multiply-add. With `shifts_floats` it may shift floats left, which multiplies them by a power of two.
Program inline_polynomials(const Program& program, bool shifts_floats);

/// Whether it is a library's function with one more operand, which is seldom true. It is only wanted where that is.
inline bool is_fallback(const Instruction& x) {
  return x.opcode == Opcode::compute && std::ssize(x.used()) > row_of(x.primitive).operands;
}

}  // namespace onefold::jit
