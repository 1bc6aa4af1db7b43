#pragma once

#include <memory>

#include "runtime/backend.h"

namespace onefold {

/// A loop on any device, whose back end compiles just the steps of the bodies. On the CPU, threads share out the tiles
/// that are independent, and each result takes its tiles in order, so the bits do not depend on the threads.
std::unique_ptr<Executable> compile_loop(const Loop& loop, Device device, const Backend& backend);

}  // namespace onefold
