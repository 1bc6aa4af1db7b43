// Reductions that skip NaN
#pragma once

#include <optional>

#include "onefold/tensor.h"

// It leaves out the elements that are NaN, and they get no gradient. It runs over `axis`, or by default over all axes.
// They are dropped, or kept with size 1 under `keepdims`.
namespace onefold {

/// As `sum`. It is 0 if no element is left.
Tensor nansum(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false,
              std::optional<DType> dtype = std::nullopt, Out out = {});
/// As `prod`. It is 1 if no element is left.
Tensor nanprod(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false,
               std::optional<DType> dtype = std::nullopt, Out out = {});
/// As `mean`. It is NaN if no element is left.
Tensor nanmean(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, Out out = {});
/// As `var`. It is NaN unless more than `correction` elements are left.
Tensor nanvar(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, double correction = 0,
              Out out = {});
/// The square root of `nanvar`, also where the variance itself would overflow.
Tensor nanstd(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, double correction = 0,
              Out out = {});

// An empty axis is an error, and so is a complex `x`.

/// As `max`. It is NaN if no element is left.
Tensor nanmax(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, Out out = {});
/// As `min`. It is NaN if no element is left.
Tensor nanmin(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, Out out = {});
/// As `argmax`. It is an error if no element is left.
Tensor nanargmax(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, Out out = {});
/// As `argmin`. It is an error if no element is left.
Tensor nanargmin(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, Out out = {});

}  // namespace onefold
