#pragma once

#include <cstdint>
#include <optional>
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

/// A position, which drops its axis, or one of the above, or a tensor of integer positions.
using Index = std::variant<std::int64_t, Slice, Ellipsis, NewAxis, Tensor>;

// A position outside [-size, size) is an error, and a negative one counts from the end.

/// `x[indices]`, by NumPy's rules. The result is a view unless a tensor is among the indices.
Tensor index(const Tensor& x, const std::vector<Index>& indices);
/// `x[indices] = value`: broadcasts `value`, and converts it as `astype` does. The last write to a place wins.
void assign(const Tensor& x, const std::vector<Index>& indices, const Tensor& value);

/// The shape of `indices` takes the place of `axis`. Without an axis, `x` is flattened first.
Tensor take(const Tensor& x, const Tensor& indices, std::optional<std::int64_t> axis = std::nullopt, Out out = {});
/// result[i, j, k] = x[i, indices[i, j, k], k] for axis 1. The ranks are equal, and the other axes broadcast.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, std::int64_t axis = -1, Out out = {});
/// The rows of the matrix `weight` that `input` names, with shape input.shape + [width]. A negative id is an error.
Tensor embedding(const Tensor& input, const Tensor& weight, Out out = {});

}  // namespace onefold
