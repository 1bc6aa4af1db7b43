#pragma once

#include "backends/cpu/sorting/kernels.h"
#include "runtime/backend.h"

namespace onefold::sorting {

/// The composites that the CPU takes whole. Their bodies in src/ops/ say what each does.
const Routines& routines();

/// For a `Call` that `routines` takes, or an argsort.
std::unique_ptr<Executable> compile_routine(const Step& step, const Kernels& kernels, std::string_view path);

}  // namespace onefold::sorting
