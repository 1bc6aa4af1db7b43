#pragma once

#include "backends/gpu/gpu.h"

namespace onefold::gpu {

/// Generates the kernels of a step. None is compiled until one is launched.
std::unique_ptr<Executable> generate_step(const Gpu& gpu, const Step& step, std::span<const BufferFacts> buffers);

}  // namespace onefold::gpu
