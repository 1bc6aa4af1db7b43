#pragma once

#include "compiler/ir/step_list.h"

namespace onefold {

/// Moves the channels of the temporaries around convolutions innermost, so that small maps fill their vectors too.
/// Temporaries that meet in a kernel change together. They stay as they are if much of what they meet cannot change, as
/// an input or an output cannot.
void choose_layouts(StepList& list, const Dag& graph);

}  // namespace onefold
