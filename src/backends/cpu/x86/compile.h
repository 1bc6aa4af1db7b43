#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/routine.h"
#include "compiler/ir/program.h"

namespace onefold::x86 {

enum class Isa : std::uint8_t { avx512, avx2 };

/// Those that this processor has, best first. None if the host forbids executable memory.
std::vector<Isa> usable_isas();

/// Machine code for the program, or null where the interpreter is the better way to run it.
std::shared_ptr<const Routine> compile(const Program& program, Isa isa);

}  // namespace onefold::x86
