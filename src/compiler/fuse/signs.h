#pragma once

#include "graph/dag.h"

namespace onefold {

/// Whether a floating node is known to have no element above 0, whatever the inputs. It may have NaNs.
bool is_never_positive(const Dag& dag, int node);

}  // namespace onefold
