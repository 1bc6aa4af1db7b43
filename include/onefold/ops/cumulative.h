// Running totals
#pragma once

#include <cstdint>
#include <optional>

#include "onefold/tensor.h"

namespace onefold {

/// The running sums along `axis`, which only a tensor of at most one axis may leave out. `include_initial` puts a 0
/// first. Dtypes and accumulation are as for `sum`. A 0-D tensor counts as a line of one element, and stays 0-D unless
/// it gains that 0.
Tensor cumulative_sum(const Tensor& x, std::optional<std::int64_t> axis = std::nullopt,
                      /*keywords*/ std::optional<DType> dtype = std::nullopt, bool include_initial = false,
                      Out out = {});
/// As `cumulative_sum`, for products, and with 1 as the initial value. A product is right whenever it fits, also after
/// one that does not, and so are the derivatives.
Tensor cumulative_prod(const Tensor& x, std::optional<std::int64_t> axis = std::nullopt,
                       /*keywords*/ std::optional<DType> dtype = std::nullopt, bool include_initial = false,
                       Out out = {});

/// The running maxima along `axis`, which only a tensor of at most one axis may leave out. `x` must be real. From a NaN
/// on, they are NaN. The gradient of each goes to the latest element that equals it.
Tensor cumulative_max(const Tensor& x, std::optional<std::int64_t> axis = std::nullopt, Out out = {});
/// As `cumulative_max`, for minima.
Tensor cumulative_min(const Tensor& x, std::optional<std::int64_t> axis = std::nullopt, Out out = {});
/// log(cumulative_sum(exp(x), axis)) of a real `x`, without its overflow or underflow. Integers give float32. Elements
/// of -inf get no gradient.
Tensor logcumsumexp(const Tensor& x, std::optional<std::int64_t> axis = std::nullopt, Out out = {});

/// n rounds of x[i + 1] - x[i] along `axis`, or of != for bool. `prepend` and `append` first join `x` as in `concat`,
/// and a number or a 0-D tensor stands for one slice.
Tensor diff(const Tensor& x, std::int64_t n = 1, std::int64_t axis = -1, /*keywords*/ const Tensor& prepend = {},
            const Tensor& append = {}, Out out = {});

}  // namespace onefold
