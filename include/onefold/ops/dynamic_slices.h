// Slices from a computed start
#pragma once

#include "onefold/tensor.h"

namespace onefold {

// `start_indices` has a 0-D integer for each axis of `x`, which may be traced. A negative one counts from the end. Each
// is then clamped so that the slice lies inside `x`, as in JAX. The result is a new tensor with the dtype of `x`.

/// The `slice_sizes` elements of `x` from `start_indices` on.
Tensor dynamic_slice(const Tensor& x, const Tensors& start_indices, const Dims& slice_sizes, Out out = {});
/// `x`, with `update` in place of its elements from `start_indices` on. `update` has the rank of `x`, and is converted
/// as `astype` does.
Tensor dynamic_update_slice(const Tensor& x, const Tensor& update, const Tensors& start_indices, Out out = {});

}  // namespace onefold
