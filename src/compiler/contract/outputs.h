#pragma once

#include "compiler/ir/step_list.h"

namespace onefold {

/// Where a new output is only a temporary with its axes reordered, as a channels-last result is, has that temporary lie
/// in the output. The copy is then gone.
void write_outputs_directly(StepList& list, std::span<const BufferFacts> facts);

}  // namespace onefold
