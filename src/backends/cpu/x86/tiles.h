#pragma once

#include "backends/cpu/contraction/tiles.h"
#include "backends/cpu/x86/compile.h"

namespace onefold::x86 {

/// The innermost loops of a contraction.
const contraction::InstructionSet& contraction_instructions(Isa isa);

}  // namespace onefold::x86
