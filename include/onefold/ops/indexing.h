// Indexing
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "onefold/tensor.h"

namespace onefold {

/// Python's `start:stop:step`. Negative bounds count from the end, and bounds beyond the axis are clamped.
struct Slice {
  std::optional<std::int64_t> start = std::nullopt;
  std::optional<std::int64_t> stop = std::nullopt;
  std::optional<std::int64_t> step = std::nullopt;
};
/// Python's `...`: as many whole axes as the other indices leave.
struct Ellipsis {};
/// Python's `None`: a new axis of size 1.
struct NewAxis {};

/// A position, which drops its axis, or one of the above, or a tensor of integer positions, or a bool mask. A mask
/// covers as many axes as it has, and stands for the positions of its true elements. A 0-D one adds an axis of size 0
/// or 1.
using Index = std::variant<std::int64_t, Slice, Ellipsis, NewAxis, Tensor>;

/// `x[indices]`, by NumPy's rules. A position outside the axis is an error. The result is a view unless a tensor is
/// among the indices. With a mask its shape depends on data, so the call waits for the device, and cannot be traced.
/*unlisted*/ Tensor index(const Tensor& x, const std::vector<Index>& indices);
/// `x[indices] = value`: broadcasts `value`, and converts it as `astype` does. The last write to a place wins.
/// It can be traced with a mask if that is the only tensor among the indices, and all that it picks get one value.
/*unlisted*/ void assign(const Tensor& x, const std::vector<Index>& indices, const Tensor& value);

/// The elements at these positions of `axis`, whose place the shape of `indices` takes. Without an axis, `x` is
/// flattened first. A negative position counts from the end, and one outside the axis is an error.
Tensor take(const Tensor& x, const Tensor& indices, std::optional<std::int64_t> axis = std::nullopt, Out out = {});
/// result[i, j, k] = x[i, indices[i, j, k], k] for axis 1. The ranks are equal, and the other axes broadcast. A
/// negative position counts from the end, and one outside the axis is an error.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, std::int64_t axis = -1, Out out = {});
/// The rows of the matrix `weight` that `input` names, with shape input.shape + [width]. An id outside [0, rows) is an
/// error. No gradient reaches the row `padding_idx`, which may count from the end.
Tensor embedding(const Tensor& input, const Tensor& weight, std::optional<std::int64_t> padding_idx = std::nullopt,
                 Out out = {});
/// A new last axis of `num_classes` int64 elements, with 1 at the position that `x` names. A class outside [0,
/// num_classes) is an error. With -1, it ends at the largest class, which depends on data: the call waits for the
/// device, and cannot be traced.
Tensor one_hot(const Tensor& x, std::int64_t num_classes = -1, Out out = {});

// The result is a new tensor with the dtype of `x`. A negative position counts from the end, and one outside the axis
// is an error. Values that replace elements are converted as `astype` does, and the last one for a place wins. Values
// that combine with elements must not be of a higher kind than `x`, nor `x` be bool where they are added or multiplied.
// A 0-D tensor counts as a line of one element.

/// A copy of `x` with result[i, index[i, j, k], k] = src[i, j, k] for axis 1. `index` has the rank of `x`, and is no
/// larger on the other axes. `src` is 0-D, or at least as large as `index` on every axis.
Tensor scatter(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& src, Out out = {});
/// As `scatter`, but adds.
Tensor scatter_add(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& src, Out out = {});
/// As `scatter`, but reduces all that reaches a place, and with `include_self` the element there, by "sum", "prod",
/// "mean", "amax" or "amin". Other places keep their elements. A mean of integers rounds down. In "amax" and "amin"
/// NaN propagates, and ties share the gradient.
Tensor scatter_reduce(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& src,
                      std::string_view reduce, /*keywords*/ bool include_self = true, Out out = {});

/// A copy of `x` with result[:, index[j], :] += alpha * source[:, j, :] for axis 1. `index` is a vector, and `alpha` is
/// 0-D.
Tensor index_add(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source,
                 /*keywords*/ const Tensor& alpha = 1, Out out = {});
/// A copy of `x` with result[:, index[j], :] = source[:, j, :] for axis 1.
Tensor index_copy(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& source, Out out = {});
/// A copy of `x` with result[:, index[j], :] = value for axis 1. `value` is 0-D.
Tensor index_fill(const Tensor& x, std::int64_t axis, const Tensor& index, const Tensor& value, Out out = {});
/// A copy of `x` with result[indices] = values, or += with `accumulate`, where a repeated position then adds each time.
/// The indices are positions or masks for the first axes. In a traced function, a mask must be the only index, and all
/// that it picks must get the same value.
Tensor index_put(const Tensor& x, const Tensors& indices, const Tensor& values, bool accumulate = false, Out out = {});
/// `value` where the bool `mask` is true, and `x` elsewhere. All three broadcast.
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Tensor& value, Out out = {});
/// `x`, with the elements of `source` in turn at the places where the bool `mask` is true, both in row-major order. `x`
/// and `mask` broadcast. `source` has any shape, and is converted as `astype` does. Too few elements are an error.
Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source, Out out = {});

}  // namespace onefold
