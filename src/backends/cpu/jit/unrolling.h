#pragma once

#include <span>

#include "compiler/ir/program.h"

namespace onefold::jit {

inline constexpr int usual_unroll_factor = 4;

/// How many vectors one turn of a pass's loop should work on: as many as the registers hold, which hides latency. It is
/// a power of two, up to twice the usual. `last_use` gives the last instruction that uses each value.
int unroll_factor(const Program& program, const Program::Block& pass, std::span<const int> last_use, int registers);

}  // namespace onefold::jit
