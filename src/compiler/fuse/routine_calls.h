#pragma once

#include "compiler/capabilities.h"
#include "compiler/ir/step_list.h"

namespace onefold {

/// What `Fuser` makes, with a `Call` for each composite that was kept whole for `Capabilities::routines`. Such a
/// call has all its inputs in memory, and one output, which is row-major.
StepList fuse_around_calls(const Dag& dag, const Signature& signature, const Capabilities& capabilities);

}  // namespace onefold
