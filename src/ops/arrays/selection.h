#pragma once

#include <vector>

#include "onefold/ops/indexing.h"

namespace onefold::ops {

/// What a list of indices selects: a strided region, seen as a view, of which tensors may then pick elements.
struct Selection {
  Dims start;
  Dims step;
  Dims region_shape;  ///< Of the same rank as the indexed tensor.
  Dims view_shape;    ///< Without the axes that integers drop, and with the new ones.

  Tensors pickers;   ///< The tensors among the indices.
  Dims picked_axes;  ///< The axes of the view that they pick from. A mask covers its own, or a new one if 0-D.
  int place = 0;     ///< Where their common shape goes among the view's other axes.
};

inline bool is_mask(const Tensor& picker) { return picker.dtype() == DType::bool_; }

/// Reads `indices` by NumPy's rules.
Selection select(const Dims& shape, const std::vector<Index>& indices);

}  // namespace onefold::ops
