#pragma once

#include "backends/cpu/sorting/kernels.h"
#include "runtime/backend.h"

namespace onefold {

/// The composites that the CPU takes whole. Their bodies in src/ops/ say what each does.
const Routines& cpu_routines();

/// For a `Call` that `cpu_routines` takes, or an argsort.
std::unique_ptr<Executable> compile_routine(const Step& step, const sorting::Kernels& kernels, std::string_view path);

}  // namespace onefold
