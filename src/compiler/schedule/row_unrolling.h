#pragma once

#include "compiler/ir/kernel.h"

namespace onefold {

/// Cuts `axis` into equal parts, and does one element of each at once. Reductions over it join those first.
Kernel unrolled(const Kernel& kernel, int axis, int parts);

/// How many of its accesses move along the axis.
std::int64_t accesses_along(const Kernel& kernel, int axis);

/// How many rows a kernel that is ready to launch had best take at once.
int rows_at_once(const Kernel& kernel);

}  // namespace onefold
