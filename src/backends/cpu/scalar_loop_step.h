#pragma once

#include "backends/cpu/fused_step.h"

namespace onefold {

/// Runs the `ScalarLoop` of a step, on one thread.
std::unique_ptr<Executable> compile_scalar_loop(const ControlFlow& step,
                                                const std::function<CompiledProgram(const Program&)>& compile);

}  // namespace onefold
