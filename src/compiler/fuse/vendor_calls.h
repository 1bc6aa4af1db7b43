#pragma once

#include "compiler/capabilities.h"
#include "compiler/ir/step_list.h"

namespace onefold {

/// Groups a legal graph into steps for `capabilities.vendor`, which gets the kernels that it takes, and all else as
/// `Call`s.
StepList fuse_for_vendor(const Dag& dag, const Signature& signature, const Capabilities& capabilities);

}  // namespace onefold
