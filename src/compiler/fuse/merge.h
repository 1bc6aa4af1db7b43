#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/step_list.h"

namespace onefold {

/// Both kernels in one loop, if they can share it.
std::optional<Kernel> merged(Kernel first, Kernel second, std::span<const Buffer> buffers);

/// Moves each kernel into the first step that uses its results, where the two can share a loop.
void merge_into_users(StepList& list);

}  // namespace onefold
