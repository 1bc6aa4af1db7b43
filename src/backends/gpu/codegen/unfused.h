#pragma once

#include "backends/gpu/codegen/writer.h"

namespace onefold::gpu {

/// Tiled through shared memory.
Dispatch write_matmul(const Matmul& step, const Target& target, std::span<const BufferFacts> buffers);

/// Each place belongs to one thread, which applies its updates in order. So there is no race, and the result is the
/// CPU's.
Dispatch write_scatter(const Scatter& step, const Target& target, std::span<const BufferFacts> buffers);

Dispatch write_scan(const AlongAxis& step, const Target& target, std::span<const BufferFacts> buffers);

/// A merge sort with one launch for each doubling. Its workspace holds two int64 for each element.
std::vector<Dispatch> write_argsort(const AlongAxis& step, const Target& target, std::span<const BufferFacts> buffers);

}  // namespace onefold::gpu
