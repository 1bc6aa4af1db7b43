#pragma once

#include <cstdint>

#include "onefold/primitives.h"

namespace onefold::ops {

/// Integer `indices` into an axis of `size`, as int64, or an error. Their range is checked where they are used.
Tensor as_positions(const Tensor& indices, std::int64_t size);
/// `as_positions(indices, size)`, which the kernel requires to be in [0, size).
Tensor row_numbers(const Tensor& indices, std::int64_t size);
/// `as_positions(indices, size)`, which the kernel requires to be in [-size, size), counted from the start.
Tensor from_start(const Tensor& indices, std::int64_t size);

/// `positions` in a line along `axis`, repeated over the other axes of `x`.
Tensor spread_over(const Tensor& x, const Tensor& positions, int axis);
/// The slices of `x` at `positions` on `axis`. The shape of `positions` takes the place of that axis.
Tensor slices_at(const Tensor& x, const Tensor& positions, int axis);
/// `base`, with `updates` set or added where `slices_at(base, positions, axis)` would read.
Tensor with_slices_at(const Tensor& base, const Tensor& positions, int axis, const Tensor& updates, ScatterMode mode);

/// `value` as it is written to a region: without surplus leading axes of size 1, converted, and broadcast.
Tensor assigned(const Tensor& value, const Dims& shape, DType dtype);
/// `value` in the dtype of the elements that it will combine with, or an error if that is of a lower kind.
Tensor to_combine(const Tensor& value, DType dtype);
/// `assigned`, for values that are set or added.
Tensor updates(const Tensor& value, const Dims& shape, DType dtype, ScatterMode mode);

}  // namespace onefold::ops
