// Names for generated code, in the file where Linux's perf looks for them.
#pragma once

#include <cstddef>
#include <string>

#include "compiler/ir/program.h"

namespace onefold::jit {

/// Operators share code, so its name lists the program's operations: "onefold float32 max sub exp sum div".
std::string name_for(const Program& program);

/// Appends a line to /tmp/perf-PID.map.
void add_to_perf_map(const void* code, std::size_t size, const std::string& name);

}  // namespace onefold::jit
