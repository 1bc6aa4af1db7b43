// Whether and how a matrix library can take the last two axes of a layout as they lie.
#pragma once

#include "core/layout.h"

namespace onefold {

/// Whether one axis is dense and the other steps over it, within what a library's 32-bit sizes hold.
inline bool is_matrix(const Layout& layout, int dense_axis, int other_axis) {
  const std::int64_t step = layout.strides[other_axis];
  return layout.strides[dense_axis] == 1 && step >= layout.shape[dense_axis] && step <= INT32_MAX;
}

inline bool is_row_major_matrix(const Layout& layout) {
  return is_matrix(layout, layout.shape.size() - 1, layout.shape.size() - 2);
}

inline bool is_column_major_matrix(const Layout& layout) {
  return is_matrix(layout, layout.shape.size() - 2, layout.shape.size() - 1);
}

/// The step between rows as they are stored.
inline std::int64_t leading_stride(const Layout& layout) {
  return layout.strides[layout.shape.size() - (is_row_major_matrix(layout) ? 2 : 1)];
}

}  // namespace onefold
