#pragma once

#include <vector>

#include "compiler/kernel.h"

namespace onefold {

/// Moves each kernel into the first step that uses its results, where the two can share a loop.
/// `is_whole[buffer]` says that one store fills the buffer.
void merge_into_users(std::vector<Step>& steps, const std::vector<bool>& is_whole);

}  // namespace onefold
