// The rows, the columns and the depth of a contraction may each span several axes. Their points are numbered in
// row-major order, and a block is a range of those numbers.
#pragma once

#include <algorithm>

#include "core/layout.h"

namespace onefold::contraction {

struct Range {
  std::int64_t begin = 0, end = 0;

  std::int64_t size() const { return end - begin; }
  /// Up to `count`, from `first` on.
  Range part(std::int64_t first, std::int64_t count) const { return {first, std::min(first + count, end)}; }

  friend bool operator==(const Range&, const Range&) = default;
};

/// Calls `visit(position, first, count)` for each stretch of the range that moves along the last axis alone. `first` is
/// counted from the start of the range.
template <class Visit>
void for_each_run(const Dims& shape, Range range, const Visit& visit) {
  Dims position = unravel(range.begin, shape);
  for (std::int64_t first = 0; first < range.size();) {
    const std::int64_t count = std::min(shape.back() - position.back(), range.size() - first);
    visit(position, first, count);
    first += count;
    position.back() = shape.back() - 1;
    advance(position, shape);
  }
}

inline void write_offsets(const Layout& layout, Range range, std::int64_t* offsets) {
  const std::int64_t stride = layout.strides.back();
  for_each_run(layout.shape, range, [&](const Dims& position, std::int64_t first, std::int64_t count) {
    std::int64_t offset = dot(position, layout.strides);
    for (std::int64_t i = first; i < first + count; ++i, offset += stride) offsets[i] = offset;
  });
}

/// Those of `values` at `axes`, each times `scale`.
inline Dims picked(const Dims& values, const Dims& axes, std::int64_t scale = 1) {
  Dims result;
  for (const std::int64_t axis : axes) result.push_back(values[axis] * scale);
  return result;
}

/// In the fewest axes, but at least one.
inline Layout layout_along(const Dims& axes, const Dims& extents, const Dims& strides, std::int64_t scale = 1) {
  const Layout layout = Layout{picked(extents, axes), picked(strides, axes, scale)}.coalesced();
  return layout.shape.empty() ? Layout{{1}, {scale}} : layout;
}

}  // namespace onefold::contraction
