#pragma once

#include "compiler/ir/step_list.h"

namespace onefold {

/// Drops the stores to temporaries that no later step uses, with the work that only they needed.
void remove_dead_stores(StepList& list, int first_temporary);

void remove_empty_kernels(StepList& list);

}  // namespace onefold
