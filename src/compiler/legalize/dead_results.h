#pragma once

#include "graph/dag.h"

namespace onefold {

/// Makes `absent` the results of each flow that nothing needs, and then the inputs that only those used. The graph must
/// be as `legalize` leaves it.
void remove_dead_results(Dag& graph);

}  // namespace onefold
