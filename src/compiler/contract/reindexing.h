// How the passes of this folder carry accesses from one domain, or one layout, to another.
#pragma once

#include "compiler/fuse/indexing.h"
#include "compiler/ir/step_list.h"

namespace onefold {

/// Which steps write and read a buffer, in order.
struct Uses {
  std::vector<int> writers, readers;
};

std::vector<Uses> uses_in(const StepList& list);

/// The accesses of `kernel`, as layouts over the elements of the buffer that `key` goes through. Empty unless `key`
/// reaches each of `count` elements just once.
std::vector<Layout> over_elements_of(const Access& key, std::int64_t count, const Kernel& kernel);

/// `compose`, after splitting the axes of a kernel or a contraction as needed. `access` and `extents` are its own.
template <class Splittable>
std::optional<Access> through(const Layout& layout, const Access& access, const Dims& extents, Splittable& step) {
  while (true) {
    if (std::optional<Access> composed = compose(access, extents, layout)) return composed;
    const std::optional<AxisSplit> split = helpful_split(access, extents, layout);
    if (!split) return std::nullopt;
    step.split_axis(split->axis, split->inner_extent);
  }
}

/// Has the step find the row-major elements of `buffer` at `place` instead. After a failure the step means nothing.
bool move_buffer(Step& step, int buffer, const Operand& place);

}  // namespace onefold
