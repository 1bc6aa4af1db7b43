#pragma once

#include <memory>

#include "compiler/ir/control_flow.h"
#include "runtime/backend.h"

namespace onefold {

/// Control flow on any device, whose back end compiles just the steps of the bodies. The host drives it, and waits for
/// the device each time that it reads a predicate.
std::unique_ptr<Executable> compile_flow(const ControlFlow& step, Device device, const Backend& backend);

}  // namespace onefold
