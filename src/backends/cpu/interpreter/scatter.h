#pragma once

#include "runtime/backend.h"

namespace onefold {

/// Each place takes its updates in order, so the result is the same for any count of threads.
std::unique_ptr<Executable> compile_scatter(const Scatter& scatter);

}  // namespace onefold
