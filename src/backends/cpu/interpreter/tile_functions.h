#pragma once

#include "compiler/ir/kernel.h"

namespace onefold {

/// The meaning of each elementwise primitive, as a loop over adjacent elements. `operand` is the dtype of the last
/// operand. A `require` takes its `Fault` in place of a third operand.
TileFunction tile_function(Primitive primitive, DType operand, DType result);

/// The function for a `compute` instruction of `code`.
TileFunction tile_function(const Instruction& instruction, std::span<const Instruction> code);

/// Repeats the one element at its first operand.
TileFunction fill_function(DType dtype);
/// Counts from the `intptr_t` at its first operand, in steps of the `int64_t` at its second.
TileFunction iota_function(DType dtype);

}  // namespace onefold
