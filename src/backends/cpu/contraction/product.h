#pragma once

#include "backends/cpu/contraction/block_kernel.h"
#include "runtime/backend.h"

namespace onefold::contraction {

/// A contraction of float32, float64 or bfloat16, without a library. `path` is the name to report.
std::unique_ptr<Executable> compile_product(const Contraction& contraction, const InstructionSet& set,
                                            const ProgramCompiler& compile, std::string_view path);

}  // namespace onefold::contraction
