#pragma once

#include <memory>

#include "backends/cpu/routine.h"
#include "compiler/program.h"

namespace onefold {

/// The portable path: runs each instruction over a few hundred columns at a time, in loops that the C++ compiler
/// vectorised. It takes any program.
std::shared_ptr<const Routine> interpret(const Program& program);

}  // namespace onefold
