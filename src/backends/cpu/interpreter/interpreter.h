#pragma once

#include <memory>

#include "backends/cpu/routine.h"
#include "compiler/ir/program.h"

namespace onefold {

/// A faster loop for a primitive than the interpreter's own, or null. It may touch whole vectors of 32 bytes.
using MathLibrary = TileFunction (*)(Primitive primitive, DType dtype);

/// The portable path: runs each instruction over a few hundred columns at a time, in loops that the C++ compiler
/// vectorised. It takes any program. `math` may be null.
std::shared_ptr<const Routine> interpret(const Program& program, MathLibrary math);

}  // namespace onefold
