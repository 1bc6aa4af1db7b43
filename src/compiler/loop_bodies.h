#pragma once

#include "compiler/capabilities.h"
#include "compiler/ir/step.h"

namespace onefold {

/// Takes the legal graph of each body through the later passes, for the strides that the loop's arguments have.
void compile_bodies(Loop& loop, const Capabilities& capabilities);

}  // namespace onefold
