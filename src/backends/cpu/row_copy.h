#pragma once

#include "backends/cpu/fused_step.h"

namespace onefold {

/// Null, unless the kernel is large and only copies dense rows, which may be gathered, or only fills bytes. The C
/// library then does that: it aligns its stores, and its vectors are whole at any length and element size.
std::unique_ptr<Executable> compile_row_copy(const Kernel& kernel, std::span<const BufferFacts> buffers,
                                             const std::function<CompiledProgram(const Program&)>& compile,
                                             std::string_view path);

}  // namespace onefold
