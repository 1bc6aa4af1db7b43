#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "onefold/tensor.h"

namespace onefold {

/// Resizes the one to three spatial axes of `x` [batch, channels, spatial...]. Give either
/// `size` or `scale_factor`, with one value for all the axes or one for each. A factor gives floor(size * factor)
/// elements, and sets their spacing unless `recompute_scale_factor`. With `step` for that spacing, element i is:
///
///     "nearest"                          x at floor(i * step)
///     "nearest-exact"                    x at floor((i + 0.5) * step)
///     "linear", "bilinear", "trilinear"  linear around (i + 0.5) * step - 0.5, for 1, 2 and 3 axes
///     "bicubic"                          cubic convolution with a = -0.75 around the same place, for 2 axes
///     "area"                             as in `adaptive_avg_pool2d`
///
/// The edges of `x` repeat outward. `align_corners`, for the linear and cubic modes, puts the first and last elements
/// on those of `x` instead. Nothing is filtered against aliasing.
///
/// The nearest modes take any dtype, and the others real floating-point. The nearest modes round the product to
/// float32 on axes of up to 2^20 elements, as PyTorch does for float32, and the linear ones leave alone an axis that
/// keeps its size.
Tensor interpolate(const Tensor& x, const Dims& size = {}, const std::vector<double>& scale_factor = {},
                   std::string_view mode = "nearest", bool align_corners = false, bool recompute_scale_factor = false,
                   Out out = {});

}  // namespace onefold
