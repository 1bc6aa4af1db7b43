#pragma once

#include "ops/networks/pooling_windows.h"

// The means and maxima of pooling, with their gradients. The operands have been checked.
namespace onefold::ops {

/// The sum of each window over the integer `divisor`, which broadcasts with the result.
Tensor window_means(const Tensor& x, const Tensor& divisor, const Slides& slides);
/// How many elements each window of `adaptive_slide`s has: a number, unless they differ.
Tensor adaptive_areas(const Slides& slides);

Tensor window_maxima(const Tensor& x, const Slides& slides);
/// The integer position of each window's first maximum, in the row-major order of its plane of `x`.
Tensor positions_of_maxima(const Tensor& x, const Slides& slides);
/// The gradient of `window_maxima`: an image of zeros, with each element of `gradient` added at its position.
Tensor added_at_maxima(const Tensor& gradient, const Tensor& positions, const Slides& slides);

}  // namespace onefold::ops
