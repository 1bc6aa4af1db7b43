// Names for generated code, in the file where Linux's perf looks for them.
#pragma once

#include <cstddef>

#include "compiler/ir/program.h"

namespace onefold::jit {

/// Appends a line to /tmp/perf-PID.map. Operators share code, so its name lists the program's operations.
void add_to_perf_map(const void* code, std::size_t size, const Program& program);

}  // namespace onefold::jit
