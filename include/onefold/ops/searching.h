// Searching
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "onefold/tensor.h"

namespace onefold {

/// For each axis, the int64 positions of the nonzero elements, in row-major order. `x` needs at least one axis.
///
/// Without `size` the length depends on data, so the call waits for the device, and cannot be traced. With it, the
/// results are cut to that length, or padded to it with `fill_value`.
Tensors nonzero(const Tensor& x, /*keywords*/ std::optional<std::int64_t> size = std::nullopt,
                std::int64_t fill_value = -1);
/// The number of nonzero elements, as int64. NaN is nonzero.
Tensor count_nonzero(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, Out out = {});

/// For each element of `x2`, the first (`side` "left") or last ("right") int64 position at which it could enter the
/// vector `x1` and leave it sorted. `x1`, or `take(x1, sorter)`, must be in the order of `sort`, with NaN last. Each
/// search takes logarithmic time.
Tensor searchsorted(const Tensor& x1, const Tensor& x2, /*keywords*/ std::string_view side = "left",
                    const Tensor& sorter = {}, Out out = {});

}  // namespace onefold
