// Shapes and joins
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "onefold/tensor.h"

namespace onefold {

// A view shares memory with the tensor that it is made from.

/// A view in this shape, in which one size may be -1. Where the strides allow no view it is a copy, or an error if
/// `copy` is false.
Tensor reshape(const Tensor& x, const Dims& shape, /*keywords*/ std::optional<bool> copy = std::nullopt);
/// A view whose axis i is axis `axes[i]` of `x`.
Tensor permute_dims(const Tensor& x, const Dims& axes);
/// A view with the last two axes swapped.
Tensor matrix_transpose(const Tensor& x);
/// A view with each axis in `source` moved to its place in `destination`. The others keep their order.
Tensor moveaxis(const Tensor& x, const Axes& source, const Axes& destination);
/// A view with new axes of size 1, at these positions of the result.
Tensor expand_dims(const Tensor& x, const Axes& axis = 0);
/// A view without these axes, which must have size 1. By default it drops every axis of size 1.
Tensor squeeze(const Tensor& x, const Axes& axis = all_axes);
/// A view in reverse order along these axes, or by default along all.
Tensor flip(const Tensor& x, const Axes& axis = all_axes);
/// A view in this shape. The shapes are aligned at the right, and axes of size 1 are stretched.
Tensor broadcast_to(const Tensor& x, const Dims& shape);
/// One view for each position on `axis`, without that axis.
Tensors unstack(const Tensor& x, std::int64_t axis = 0);
/// Views of consecutive parts of `axis`, each of `size` elements but for the last, which may be shorter.
Tensors split(const Tensor& x, std::int64_t size, std::int64_t axis = 0);
/// Views of consecutive parts of `axis`, of these sizes, which must add up to its own.
/*unlisted*/ Tensors split(const Tensor& x, const std::vector<std::int64_t>& sizes, std::int64_t axis = 0);
/// Merges the axes from `start_axis` through `end_axis`, as `reshape` would. A 0-D tensor gains an axis.
Tensor flatten(const Tensor& x, std::int64_t start_axis = 0, std::int64_t end_axis = -1);
/// A view of each tensor, in the shape that all broadcast to, and in its own dtype.
Tensors broadcast_arrays(const Tensors& arrays);

/// The shape that all of these broadcast to.
/*unlisted*/ Dims broadcast_shapes(const std::vector<Dims>& shapes);

// The result is new memory.

/// Joins tensors along an axis that they have, promoting them. If `axis` is none, it flattens them first.
Tensor concat(const Tensors& arrays, std::optional<std::int64_t> axis = 0, Out out = {});
/// Joins tensors of one shape along a new axis, promoting them.
Tensor stack(const Tensors& arrays, std::int64_t axis = 0, Out out = {});
/// Repeats each element of `axis`, or of the flattened tensor. `repeats` is one count, or a vector with one for each.
/// Unless it is a plain number, the shape depends on its data: the call waits for the device, and cannot be traced.
Tensor repeat(const Tensor& x, /*count*/ const Tensor& repeats, std::optional<std::int64_t> axis = std::nullopt,
              Out out = {});
/// Repeats the whole along each axis. The shape and `repetitions` align at the right, and the shorter gains ones.
Tensor tile(const Tensor& x, const Dims& repetitions, Out out = {});
/// Shifts elements toward higher positions, and those that leave come back at the start. There is one shift, or one for
/// each axis named. Without an axis, it shifts the flattened tensor, and keeps the shape.
Tensor roll(const Tensor& x, const Dims& shift, const Axes& axis = all_axes, Out out = {});
/// Each vector, repeated over a grid with one axis for each. Vector i runs along axis i with `indexing` "ij", and "xy"
/// swaps the first two axes.
Tensors meshgrid(const Tensors& arrays, std::string_view indexing = "xy");
/// Zeroes what lies above diagonal `k` of the last two axes.
Tensor tril(const Tensor& x, std::int64_t k = 0, Out out = {});
/// Zeroes what lies below diagonal `k` of the last two axes.
Tensor triu(const Tensor& x, std::int64_t k = 0, Out out = {});

}  // namespace onefold
