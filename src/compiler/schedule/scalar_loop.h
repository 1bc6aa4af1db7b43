#pragma once

#include "compiler/ir/control_flow.h"

namespace onefold {

/// The loop as one program on single elements, if its `body` is so small that launching its kernels would cost more.
std::optional<ScalarLoop> as_scalar_loop(const ControlFlow& step, const Flow& form, const StepList& body);

}  // namespace onefold
