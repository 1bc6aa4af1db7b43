#pragma once

#include "compiler/ir/step_list.h"

namespace onefold {

/// Computes beforehand what a kernel would otherwise compute again for each of its rows: once the channels are
/// innermost, a norm's scale and shift. The values and their bits stay the same.
void hoist_invariants(StepList& list);

}  // namespace onefold
