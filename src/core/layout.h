#pragma once

#include <cstdint>
#include <optional>

#include "onefold/dims.h"

namespace onefold {

/// Places element (i, j, ...) at offset + i * strides[0] + j * strides[1] + ..., counted in elements.
struct Layout {
  Dims shape;
  Dims strides;
  std::int64_t offset = 0;

  static Layout row_major(const Dims& shape);

  bool is_contiguous() const;
  /// The same order of places in the fewest axes.
  Layout coalesced() const;
  /// The same order of places in another shape, if strides can express it.
  std::optional<Layout> reshaped(const Dims& new_shape) const;
  /// False only if all elements have places of their own.
  bool may_overlap_itself() const;

  struct Span {
    std::int64_t first, last;
  };
  /// The lowest and highest place of a layout that is not empty.
  Span span() const;
};

/// Refuses negative sizes, and shapes whose bytes or strides would overflow.
void check_shape(const Dims& shape);

/// Steps `position` to the next one in row-major order. Returns false after the last.
inline bool advance(Dims& position, const Dims& shape) {
  for (int axis = position.size() - 1; axis >= 0; --axis) {
    if (++position[axis] < shape[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

inline Dims without_last(const Dims& shape, int axes) { return Dims(std::span(shape.begin(), shape.end() - axes)); }

/// Over the axes that `position` has.
inline std::int64_t dot(const Dims& position, const Dims& strides) {
  std::int64_t sum = 0;
  for (int axis = 0; axis < position.size(); ++axis) sum += position[axis] * strides[axis];
  return sum;
}

/// The position of the element that is number `index` in row-major order.
inline Dims unravel(std::int64_t index, const Dims& shape) {
  Dims position = shape;
  for (int axis = shape.size() - 1; axis > 0; --axis) {
    position[axis] = index % shape[axis];
    index /= shape[axis];
  }
  if (!shape.empty()) position[0] = index;
  return position;
}

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

}  // namespace onefold
