// Numerical utilities
#pragma once

#include <string_view>

#include "onefold/tensor.h"

namespace onefold {

/// The line through the points (xp, fp), at each element of `x`. `xp` and `fp` are vectors of one length, and `xp` must
/// not fall, which is not checked. `fp` may be complex, and integers give float32. Before the first point the result is
/// `left`, and after the last `right`, or else that point's value.
///
/// With `period`, `x` and `xp` are taken modulo it. `xp` then needs no order, and `left` and `right` are not used.
Tensor interp(const Tensor& x, const Tensor& xp, const Tensor& fp, const Tensor& left = {}, const Tensor& right = {},
              const Tensor& period = {}, Out out = {});

/// The sum of a[j] * v[k - j] over j, for two vectors that are not empty. For lengths n >= m, in either order, `mode`
/// "full" gives all n + m - 1 sums, "same" the middle n, and "valid" the n - m + 1 that have m terms. Integers wrap.
/// The time grows as n * m.
Tensor convolve(const Tensor& a, const Tensor& v, std::string_view mode = "full", Out out = {});

/// `x`, with these real values in place of NaN, inf and -inf. By default the infinities become the largest finite
/// values of the dtype. Each part of a complex number is treated by itself.
Tensor nan_to_num(const Tensor& x, /*keywords*/ const Tensor& nan = 0.0, const Tensor& posinf = {},
                  const Tensor& neginf = {}, Out out = {});

/// Whether |a - b| <= atol + rtol * |b|. An infinity is close only to itself, and NaN to nothing, or with `equal_nan`
/// to NaN. All four broadcast.
Tensor isclose(const Tensor& a, const Tensor& b, const Tensor& rtol = 1e-5, const Tensor& atol = 1e-8,
               bool equal_nan = false, Out out = {});
/// Whether `isclose` holds everywhere, as a 0-D tensor.
Tensor allclose(const Tensor& a, const Tensor& b, const Tensor& rtol = 1e-5, const Tensor& atol = 1e-8,
                bool equal_nan = false);

}  // namespace onefold
