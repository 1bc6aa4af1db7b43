#pragma once

#include "compiler/ir/program.h"

namespace onefold::jit {

/// Instructions that only some processors have. Each goes by a primitive that has no other meaning for floats.
namespace intrinsic {

/// a * 2^b, for a whole b.
inline constexpr Primitive scale = Primitive::shl;
/// floor(log2(|a|)), as a float.
inline constexpr Primitive exponent = Primitive::real;
/// log(b) if b is 0, negative, infinite or NaN, and otherwise a.
inline constexpr Primitive logarithm_edges = Primitive::complex;

}  // namespace intrinsic

/// Replaces the transcendental functions and remainders of floats by arithmetic. It relies on a true fused
/// multiply-add.
Program inline_polynomials(const Program& program, bool has_intrinsics);

/// Whether it is a library's function with one more operand, which is seldom true. It is only wanted where that is.
inline bool is_fallback(const Instruction& x) {
  return x.opcode == Opcode::compute && std::ssize(x.used()) > row_of(x.primitive).operands;
}

}  // namespace onefold::jit
