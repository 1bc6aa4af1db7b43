// Reductions
#pragma once

#include <optional>

#include "onefold/tensor.h"

// It runs over `axis`, or by default over all axes. They are dropped, or kept with size 1 under `keepdims`.
namespace onefold {

// Sums and products of floats up to 32 bits accumulate in float64, and those of complex64 in complex128.

/// The sum. `x` is first converted to `dtype`, if given. Otherwise bool and signed integers give int64, and unsigned
/// ones uint64.
Tensor sum(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false,
           std::optional<DType> dtype = std::nullopt, Out out = {});
/// The product, with the dtypes of `sum`.
Tensor prod(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false,
            std::optional<DType> dtype = std::nullopt, Out out = {});
/// The mean. Integers give float32. The mean of no elements is NaN.
Tensor mean(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, Out out = {});
/// The sum of squared deviations over (count - correction), and NaN unless that is positive. Those of complex numbers
/// count by their magnitudes, so the result is real.
Tensor var(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, double correction = 0,
           Out out = {});
/// The square root of `var`, also where the variance itself would overflow.
Tensor std(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, double correction = 0,
           Out out = {});

// NaN counts as the extreme. An empty axis is an error, and so is a complex `x`.

/// The largest element. Ties share the gradient.
Tensor max(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, Out out = {});
/// The smallest element. Ties share the gradient.
Tensor min(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, Out out = {});
/// The int64 position of the first maximum, counted in row-major order over the axes.
Tensor argmax(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, Out out = {});
/// The int64 position of the first minimum, counted in row-major order over the axes.
Tensor argmin(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, Out out = {});

// The result is bool.

/// Whether any element is nonzero.
Tensor any(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, Out out = {});
/// Whether every element is nonzero.
Tensor all(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, Out out = {});

}  // namespace onefold
