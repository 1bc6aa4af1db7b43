#pragma once

#include <functional>

#include "backends/cpu/contraction/prefetch_queue.h"
#include "backends/cpu/contraction/runs.h"
#include "backends/cpu/fused_step.h"

namespace onefold::contraction {

using ProgramCompiler = std::function<CompiledProgram(const Program&)>;

/// One product of a batch.
struct Item {
  std::byte* const* buffers = nullptr;  ///< Null after the last.
  Dims position;
};

/// A loader or an epilogue, compiled to run on any block. The tile holds that block as [outer, inner].
class BlockKernel {
 public:
  /// `batch`, `outer` and `inner` list axes of the kernel. It does not vary along the others. Blocks whose inner range
  /// has one of the `usual_widths` get faster code.
  BlockKernel(const Kernel& kernel, const Dims& batch, const Dims& outer, const Dims& inner,
              const ProgramCompiler& compile, std::initializer_list<std::int64_t> usual_widths = {});

  /// `tile_stride` is in bytes.
  void run(const Item& item, Range outer, Range inner, std::byte* tile, std::int64_t tile_stride) const;
  /// Adds what `run` would read and write in bulk.
  void prefetch(const Item& item, Range outer, Range inner, PrefetchQueue& queue) const;
  /// Of that, for each element.
  std::int64_t bytes_to_prefetch() const;

 private:
  /// An access of the program, in bytes.
  struct Place {
    int buffer;
    std::int64_t offset;
    Dims batch_strides, outer_strides, inner_strides;
    int element_bytes;

    std::intptr_t start(const Item& item) const;
    bool is_bulk() const;
  };

  Dims outer_, inner_;  ///< Extents.
  std::vector<Place> places_;
  std::vector<Bits> parameters_;
  std::shared_ptr<const Routine> routine_;
  std::vector<std::pair<std::int64_t, std::shared_ptr<const Routine>>> strips_;  ///< By width.
};

}  // namespace onefold::contraction
