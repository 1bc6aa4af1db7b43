#pragma once

#include <cstdint>

#include "ops/support/windows.h"

// The arithmetic of pooling, on operands that have been checked. Large windows are reduced one axis at a time, so the
// work grows with their sides rather than their area, and no value is much larger than the image or the result.
namespace onefold::ops {

/// The `count` windows of adaptive pooling on an axis of `size`. If they differ in width or in their distance apart,
/// the stride is 0 and `taps` is the greatest width. Only the functions of this file understand such a slide.
Slide adaptive_slide(std::int64_t size, std::int64_t count);
/// How many elements each window of `adaptive_slide`s has: a number, unless they differ.
Tensor adaptive_areas(const Slides& slides);

/// The same windows, less the first and last taps that lie in the padding for all of them.
Slide without_idle_taps(Slide slide);

/// The sum of each window over the integer `divisor`, which broadcasts with the result.
Tensor window_means(const Tensor& x, const Tensor& divisor, const Slides& slides);

Tensor window_maxima(const Tensor& x, const Slides& slides);
/// The integer position of each window's first maximum, in the row-major order of its plane of `x`.
Tensor positions_of_maxima(const Tensor& x, const Slides& slides);
/// The gradient of `window_maxima`: an image of zeros, with each element of `gradient` added at its position.
Tensor added_at_maxima(const Tensor& gradient, const Tensor& positions, const Slides& slides);

}  // namespace onefold::ops
