#pragma once

#include "backends/cpu/x86/jit.h"

namespace onefold::x86 {

/// Replaces exp, log, log1p, tanh, erf, erfc, and float32 pow, sin, cos and atan2 by arithmetic. It relies on a true
/// fused multiply-add. For AVX-512 it may shift floats left, which multiplies them by a power of two.
Program inline_polynomials(const Program& program, Isa isa);

/// Whether it is a sine or cosine that is only wanted where a second operand is true, which is seldom.
inline bool is_fallback(const Instruction& x) {
  return (x.is(Primitive::sin) || x.is(Primitive::cos)) && x.used().size() == 2;
}

}  // namespace onefold::x86
