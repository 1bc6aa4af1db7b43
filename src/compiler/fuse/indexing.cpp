#include "compiler/fuse/indexing.h"

#include <cstdlib>

namespace onefold {

std::optional<Access> compose(const Access& index, const Dims& extents, const Layout& layout) {
  const auto [shape, strides, offset] = layout.coalesced();
  const Dims origin = unravel(index.offset, shape);
  Access result{index.buffer, offset + dot(origin, strides), Dims::filled(extents.size(), 0)};
  // Suppose that each axis of the domain moves the position as its first step does. That holds throughout if no
  // coordinate then leaves its range, since a number has only one position.
  Dims lowest = origin;
  Dims highest = origin;
  for (int axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 1 || index.strides[axis] == 0) continue;
    const Dims next = unravel(index.offset + index.strides[axis], shape);
    for (int i = 0; i < shape.size(); ++i) {
      const std::int64_t move = next[i] - origin[i];
      const __int128_t reach = static_cast<__int128_t>(move) * (extents[axis] - 1);
      if (lowest[i] + reach < 0 || highest[i] + reach >= shape[i]) return std::nullopt;
      (move < 0 ? lowest : highest)[i] += static_cast<std::int64_t>(reach);
      result.strides[axis] += move * strides[i];
    }
  }
  return result;
}

std::optional<AxisSplit> helpful_split(const Access& index, const Dims& extents, const Layout& layout) {
  if (extents.size() == max_rank) return std::nullopt;
  const Dims boundaries = Layout::row_major(layout.coalesced().shape).strides;
  for (int axis = 0; axis < extents.size(); ++axis) {
    const std::int64_t step = std::abs(index.strides[axis]);
    for (const std::int64_t boundary : boundaries) {
      if (step == 0 || boundary <= step || boundary % step != 0) continue;
      const std::int64_t steps = boundary / step;
      if (steps < extents[axis] && extents[axis] % steps == 0) return AxisSplit{axis, steps};
    }
  }
  return std::nullopt;
}

}  // namespace onefold
