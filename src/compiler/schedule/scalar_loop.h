#pragma once

#include "compiler/ir/control_flow.h"

namespace onefold {

/// The loop as one program on single elements, if its body is so small that launching its kernels would cost more.
///
/// A store in it may have a second operand, which shifts its place as that of a gather does. It then stores no carry.
std::optional<ScalarLoop> as_scalar_loop(const ControlFlow& step, const FlowCode& code);

}  // namespace onefold
