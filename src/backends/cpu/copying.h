#pragma once

#include <memory>

#include "backends/cpu/routine.h"
#include "compiler/ir/program.h"

namespace onefold {

/// If the program only copies dense rows, a routine that leaves the long ones to `memmove`, which can fill lines of the
/// cache without first reading them. Otherwise `routine` itself.
std::shared_ptr<const Routine> with_library_copies(std::shared_ptr<const Routine> routine, const Program& program);

}  // namespace onefold
