// Statistics
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "onefold/tensor.h"

namespace onefold {

// It sorts the real `x` over `axis`, or by default over all axes. They are dropped, or kept with size 1 under
// `keepdims`. An empty axis is an error.

/// The middle element, or the mean of the middle two. It is NaN if an element is. Integers give float32.
Tensor median(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, Out out = {});
/// The value at position q * (count - 1) of the sorted elements, or NaN if an element is NaN. `q` lies in [0, 1], and
/// its axes come first in the result. Between two elements, `method` chooses:
///
///     "linear"    a point on the line between them, and float32 for integers
///     "midpoint"  their mean, and float32 for integers
///     "lower", "higher", "nearest"    one of them, in the dtype of `x`. Halfway, the even position is the nearest
Tensor quantile(const Tensor& x, const Tensor& q, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false,
                std::string_view method = "linear", Out out = {});
/// The `median` of the elements that are not NaN, or NaN if there are none.
Tensor nanmedian(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, Out out = {});
/// The `quantile` of the elements that are not NaN, or NaN if there are none.
Tensor nanquantile(const Tensor& x, const Tensor& q, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false,
                   std::string_view method = "linear", Out out = {});

// Counts are int64. `weights`, in the shape of `x`, are added in their place, with the dtypes of `sum`. Only those get
// a gradient.

struct Histogram {
  Tensor hist;
  Tensor bin_edges;
};

/// (hist, bin_edges): how many of the elements of the real `x` lie in each bin. A bin holds its lower edge, and the
/// last one its upper edge too. NaN, and what lies outside the bins, is left out.
///
/// `bins` is a vector of edges that never fall, or a plain number of equal bins. Those span `range`, which is (low,
/// high), or else the elements, which must then be finite. A range of no width grows by 0.5 at each end. The edges are
/// float32 or float64. With `density`, each count is divided by their sum and by the width of its bin.
Histogram histogram(const Tensor& x, /*count*/ const Tensor& bins = 10, const std::vector<double>& range = {},
                    /*keywords*/ bool density = false, const Tensor& weights = {});
/// How often each integer from 0 on occurs in the vector `x`. A negative one is an error.
///
/// The result reaches the largest element, and has at least `minlength` elements. That depends on data, so the call
/// waits for the device, and cannot be traced. With `size` it has that length instead, and an element beyond is an
/// error.
Tensor bincount(const Tensor& x, const Tensor& weights = {}, std::int64_t minlength = 0,
                /*keywords*/ std::optional<std::int64_t> size = std::nullopt, Out out = {});

// Integers give float32.

/// The covariance matrix of the rows of `m`, and then of `y`, or of their columns if `rowvar` is false. A vector is one
/// variable, and one variable gives a 0-D result. The divisor is the count of observations less `ddof`, which is 1
/// unless given, or 0 with `bias`. The result is NaN unless that is positive.
///
/// The integers `fweights` say how often each observation occurs, and `aweights` how much it counts. Both are vectors
/// with no negative element.
Tensor cov(const Tensor& m, const Tensor& y = {}, bool rowvar = true, bool bias = false,
           std::optional<std::int64_t> ddof = std::nullopt, const Tensor& fweights = {}, const Tensor& aweights = {},
           Out out = {});

}  // namespace onefold
