#pragma once

#include <memory>

#include "backends/cpu/routine.h"
#include "backends/cpu/transposition.h"
#include "compiler/ir/program.h"
#include "runtime/backend.h"

namespace onefold {

struct CompiledProgram {
  std::shared_ptr<const Routine> routine;
  std::string_view path;
};

/// Schedules a kernel, and runs its launches tile by tile on the threads. `transpose` may be null.
std::unique_ptr<Executable> compile_fused(const Kernel& kernel, std::span<const BufferFacts> buffers,
                                          const std::function<CompiledProgram(const Program&)>& compile,
                                          Transposer transpose);

}  // namespace onefold
