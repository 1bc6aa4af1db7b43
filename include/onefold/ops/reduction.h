#pragma once

#include <optional>

#include "onefold/tensor.h"

namespace onefold {

// The axes in `axis` are dropped, or kept with size 1 under `keepdims`. Sums and products of floats up to 32 bits
// accumulate in float64, and those of complex64 in complex128. The extremes and their positions refuse complex numbers.

/// `x` is first converted to `dtype`, if given. Otherwise bool and signed integers give int64, and unsigned ones
/// uint64.
Tensor sum(const Tensor& x, const Axes& axis = all_axes, bool keepdims = false,
           std::optional<DType> dtype = std::nullopt, Out out = {});
Tensor prod(const Tensor& x, const Axes& axis = all_axes, bool keepdims = false,
            std::optional<DType> dtype = std::nullopt, Out out = {});
/// Integers give float32. The mean of no elements is NaN.
Tensor mean(const Tensor& x, const Axes& axis = all_axes, bool keepdims = false, Out out = {});
/// The sum of squared deviations over (count - correction), and NaN unless that is positive. Those of complex numbers
/// count by their magnitudes, so the result is real.
Tensor var(const Tensor& x, const Axes& axis = all_axes, bool keepdims = false, double correction = 0, Out out = {});
/// The square root of `var`, also where the variance itself would overflow.
Tensor std(const Tensor& x, const Axes& axis = all_axes, bool keepdims = false, double correction = 0, Out out = {});

/// NaN propagates, and ties share the gradient. An empty axis is an error.
Tensor max(const Tensor& x, const Axes& axis = all_axes, bool keepdims = false, Out out = {});
Tensor min(const Tensor& x, const Axes& axis = all_axes, bool keepdims = false, Out out = {});
/// The int64 position of the first extreme or NaN, counted in row-major order over the axes. An empty axis is an error.
Tensor argmax(const Tensor& x, const Axes& axis = all_axes, bool keepdims = false, Out out = {});
Tensor argmin(const Tensor& x, const Axes& axis = all_axes, bool keepdims = false, Out out = {});

/// Nonzero is true. The result is bool.
Tensor any(const Tensor& x, const Axes& axis = all_axes, bool keepdims = false, Out out = {});
Tensor all(const Tensor& x, const Axes& axis = all_axes, bool keepdims = false, Out out = {});

}  // namespace onefold
