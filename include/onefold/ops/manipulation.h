#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "onefold/tensor.h"

namespace onefold {

// These return views, which share memory with `x`.

/// One size may be -1, to be inferred. Copies if the strides allow no view, which is an error when `copy` is false.
Tensor reshape(const Tensor& x, const Dims& shape, std::optional<bool> copy = std::nullopt);
/// Axis i of the result is axis `axes[i]` of `x`.
Tensor permute_dims(const Tensor& x, const Dims& axes);
/// Swaps the last two axes.
Tensor matrix_transpose(const Tensor& x);
/// Moves each axis in `source` to its place in `destination`. The others keep their order.
Tensor moveaxis(const Tensor& x, const Axes& source, const Axes& destination);
/// Adds axes of size 1, at these positions of the result.
Tensor expand_dims(const Tensor& x, const Axes& axis = 0);
/// Drops these axes, which must have size 1. `all_axes` drops every axis of size 1.
Tensor squeeze(const Tensor& x, const Axes& axis = all_axes);
/// Reverses the order of elements along these axes.
Tensor flip(const Tensor& x, const Axes& axis = all_axes);
/// Aligns the shapes at the right, and stretches axes of size 1.
Tensor broadcast_to(const Tensor& x, const Dims& shape);
/// One view for each position on `axis`, without that axis.
Tensors unstack(const Tensor& x, std::int64_t axis = 0);

/// The shape that all of these broadcast to.
Dims broadcast_shapes(const std::vector<Dims>& shapes);

// These return new tensors.

/// Joins tensors along an axis that they have, promoting them. Without an axis, it flattens them first.
Tensor concat(const Tensors& arrays, std::optional<std::int64_t> axis = 0, Out out = {});
/// Joins tensors of one shape along a new axis, promoting them.
Tensor stack(const Tensors& arrays, std::int64_t axis = 0, Out out = {});
/// Zeroes what lies above diagonal `k` of the last two axes.
Tensor tril(const Tensor& x, std::int64_t k = 0, Out out = {});
/// Zeroes what lies below diagonal `k` of the last two axes.
Tensor triu(const Tensor& x, std::int64_t k = 0, Out out = {});

}  // namespace onefold
