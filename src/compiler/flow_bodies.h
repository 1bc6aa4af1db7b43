#pragma once

#include "compiler/capabilities.h"
#include "compiler/ir/step.h"
#include "graph/flow.h"

namespace onefold {

/// Gives the step its code: takes each legal body through the later passes, for the strides of the step's arguments.
void compile_bodies(ControlFlow& step, const Flow& form, const Capabilities& capabilities);

}  // namespace onefold
