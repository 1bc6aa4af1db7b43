#pragma once

#include <vector>

#include "compiler/ir/step_list.h"
#include "graph/tile_loop.h"

namespace onefold {

/// What a `Loop` runs for one kind of tile. The inputs of both lists are the tile's parts of the loop's inputs, and
/// their outputs are its parts of the results. A part has the strides of the whole.
struct LoopBody {
  StepList work;
  /// A carried result is updated in place. Where `work` could spoil one before it has read it, `saving` first copies it
  /// to spare memory, from which `work` then reads.
  StepList saving;
  std::vector<std::int64_t> spare_bytes;  ///< For each result. It is 0 for one that needs no copy.
};

/// Whether the loop takes what this result holds before it starts.
inline bool reads_result(const Loop& loop, std::size_t result) {
  return loop.form->is_carried[result] && !loop.fills[result];
}

/// How the lists of a loop's bodies name their buffers.
BufferNames names_within(const Loop& loop);

/// The loop's first line, with its buffers.
std::string heading_of(const Loop& loop, const BufferNamer& name);
/// The same, and the steps of each body.
std::string listing(const Loop& loop, const BufferNamer& name);

/// See `for_each_buffer`.
void for_each_buffer_of(const Loop& loop, const std::function<void(int, bool)>& visit);

}  // namespace onefold
