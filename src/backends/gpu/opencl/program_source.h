#pragma once

#include <span>
#include <string>

#include "backends/gpu/codegen/source.h"

namespace onefold::opencl {

/// The sources as one, to follow the prelude. The kernel of each is named by `numbered_kernel_name`.
std::string joined_source(std::span<const gpu::Source> sources);

std::string numbered_kernel_name(std::size_t number);

}  // namespace onefold::opencl
