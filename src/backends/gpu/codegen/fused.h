#pragma once

#include "backends/gpu/codegen/geometry.h"
#include "backends/gpu/codegen/writer.h"

namespace onefold::gpu {

/// `check_numbers` are what the kernel reports for each of its checks. With `vectors`, it moves up to 16 bytes at a
/// time where the strides allow.
Dispatch write_fused(const Stage& stage, const Target& target, std::span<const BufferFacts> buffers,
                     std::span<const int> check_numbers, bool vectors);

}  // namespace onefold::gpu
