#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/step.h"

namespace onefold {

/// Both kernels in one loop, if they can share it. `is_whole[buffer]` says that one store fills the buffer.
std::optional<Kernel> merged(Kernel first, Kernel second, const std::vector<bool>& is_whole);

/// Moves each kernel into the first step that uses its results, where the two can share a loop.
void merge_into_users(std::vector<Step>& steps, const std::vector<bool>& is_whole);

}  // namespace onefold
