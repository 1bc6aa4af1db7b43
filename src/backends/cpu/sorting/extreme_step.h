#pragma once

#include "backends/cpu/sorting/kernels.h"
#include "runtime/backend.h"

namespace onefold::sorting {

/// Null, unless the kernel is just an `argmax` or an `argmin` of dense rows that lie in memory. Generated code would go
/// over those twice. With any other work, or any other layout, it stays the better way.
std::unique_ptr<Executable> compile_extreme_position(const Kernel& kernel, const Kernels& kernels,
                                                     std::string_view path);

}  // namespace onefold::sorting
