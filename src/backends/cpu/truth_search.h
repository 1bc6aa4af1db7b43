#pragma once

#include "backends/cpu/fused_step.h"

namespace onefold {

/// Null, unless the kernel is `any` or `all` of long, dense rows of bools. It stops at the element that decides a row.
std::unique_ptr<Executable> compile_truth_search(const Kernel& kernel, std::string_view path);

}  // namespace onefold
