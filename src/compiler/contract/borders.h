#pragma once

#include "compiler/ir/step_list.h"

namespace onefold {

/// Padding fills a temporary with a constant, and then writes its inside. This leaves the inside out of the filling.
void fill_only_borders(StepList& list, const Dag& graph);

}  // namespace onefold
