#pragma once

#include "runtime/backend.h"

namespace onefold {

/// Applies the updates in order, on one thread, so the result is the same every time.
std::unique_ptr<Executable> compile_scatter(const Scatter& scatter);

}  // namespace onefold
