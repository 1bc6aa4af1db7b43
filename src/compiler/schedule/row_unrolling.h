#pragma once

#include "compiler/ir/kernel.h"

namespace onefold {

/// Cuts `axis` into equal parts, and does one element of each at once. Reductions over it join those first.
Kernel unrolled(const Kernel& kernel, int axis, int parts);

/// How many of its accesses move along the axis.
std::int64_t accesses_along(const Kernel& kernel, int axis);

/// Whether a kernel that is ready to launch reduces either its rows or its columns.
bool may_unroll_rows(const Kernel& kernel);
/// Kernels that together do the work of such a one. The first takes several rows at once, if that pays.
std::vector<Kernel> with_rows_at_once(const Kernel& kernel);

}  // namespace onefold
