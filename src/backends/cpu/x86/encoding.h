// What the files that select instructions share.
#pragma once

#include <stdexcept>

#include "backends/cpu/x86/machine.h"

namespace onefold::x86 {

using G = Xbyak::CodeGenerator;
using Xbyak::Zmm;

// The predicates of vcmpps and vpcmpd.
inline constexpr int equal = 0;
inline constexpr int less = 1;
inline constexpr int less_or_equal = 2;
inline constexpr int unordered = 3;
inline constexpr int not_equal = 4;
inline constexpr int ordered = 7;

inline bool is_short_integer(DType dtype) { return is_integer(dtype) && size_of(dtype) < 4; }
inline Bits sign_bit(DType dtype) { return Bits{1} << (8 * size_of(dtype) - 1); }

[[noreturn]] inline void no_instruction(Primitive primitive, DType dtype) {
  throw std::logic_error(text("onefold: no instruction for ", name_of(primitive), " on ", dtype));
}

}  // namespace onefold::x86
