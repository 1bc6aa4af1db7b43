#pragma once

#include "compiler/ir/program.h"

namespace onefold::jit {

/// Replaces exp, log, log1p, tanh, erf, erfc, and float32 pow, sin, cos and atan2 by arithmetic. It relies on a true
/// fused multiply-add. With `shifts_floats` it may shift floats left, which multiplies them by a power of two.
Program inline_polynomials(const Program& program, bool shifts_floats);

/// Whether it is a sine or cosine that is only wanted where a second operand is true, which is seldom.
inline bool is_fallback(const Instruction& x) {
  return (x.is(Primitive::sin) || x.is(Primitive::cos)) && x.used().size() == 2;
}

}  // namespace onefold::jit
