#pragma once

#include "runtime/backend.h"

namespace onefold {

/// Scans each row on one thread.
std::unique_ptr<Executable> compile_along_axis(const AlongAxis& step);

}  // namespace onefold
