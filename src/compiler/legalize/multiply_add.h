#pragma once

#include "graph/dag.h"

namespace onefold {

/// Fuses each multiply whose only use is an add that allows it. Deciding here, once, means that a value which several
/// kernels recompute has the same bits in all of them: softmax breaks if its maximum and its shift see different
/// values.
Dag fuse_multiply_adds(const Dag& dag);

}  // namespace onefold
