#pragma once

#include <span>
#include <string>

#include "graph/primitive_table.h"

// Operands are names, or expressions that are cheap and bind tightly: any may be repeated.

namespace onefold::gpu {

/// A bool is a u8 of 0 or 1, and a half type is its bits.
std::string type_of(DType dtype);

/// The element in the low bytes of a u64.
std::string from_bits(const std::string& bits, DType dtype);
std::string literal(Bits bits, DType dtype);
std::string cast(const std::string& x, DType from, DType to);

/// Any elementwise primitive but `require`. `operand` is the dtype of the last operand.
std::string expression(Primitive primitive, DType operand, DType result, std::span<const std::string> operands);

}  // namespace onefold::gpu
