// Interpolation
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
///     "lanczos"                          a sinc of three lobes around the same place, with `antialias` only
///     "area"                             as in `adaptive_avg_pool2d`
///
/// The edges of `x` repeat outward. `align_corners`, for the linear and cubic modes, puts the first and last elements
/// on those of `x` instead.
///
/// With `antialias`, the linear, cubic and Lanczos filters widen by the step where that is over 1, as in Pillow. They
/// are cut off at the edges and scaled to a sum of 1, and the cubic one has a = -0.5. An axis that keeps its size is
/// left alone. As in PyTorch, `align_corners` then only makes the step (size - 1) / (new size - 1).
///
/// The nearest modes take any dtype, and the others real floating-point. The nearest modes round the product to
/// float32 on axes of up to 2^20 elements, as PyTorch does for float32, and the linear ones leave alone an axis that
/// keeps its size. For a small 2-D result, PyTorch's "nearest" ignores a factor that keeps or doubles a size, such as
/// 2.1 on 5 elements. Here the formula holds at every size.
Tensor interpolate(const Tensor& x, const Dims& size = {}, const std::vector<double>& scale_factor = {},
                   std::string_view mode = "nearest", /*optional*/ bool align_corners = false,
                   /*optional*/ bool recompute_scale_factor = false, bool antialias = false, Out out = {});
/// The same without `antialias`.
/*unlisted*/ Tensor interpolate(const Tensor& x, const Dims& size, const std::vector<double>& scale_factor,
                                std::string_view mode, bool align_corners, bool recompute_scale_factor, Out out);

/// start + weight * (end - start), which for finite operands is exactly `start` at 0 and `end` at 1. All three are
/// promoted and broadcast. Integers give float32.
Tensor lerp(const Tensor& start, const Tensor& end, const Tensor& weight, Out out = {});

/// The values of `x` [N, C, spatial...] at the points of `grid` [N, sizes..., rank], in shape [N, C, sizes...]. Both
/// are real floating-point, and there are 2 or 3 spatial axes. A point lists its coordinates from the last axis to the
/// first. -1 and 1 are the outer edges of an axis, or with `align_corners` the centres of its end elements.
///
/// `mode` is "bilinear", which is linear on each axis, "nearest", in which ties go to the even position, or for 2 axes
/// "bicubic", as in `interpolate`. Outside `x`, `padding_mode` gives "zeros", the "border" element, or the
/// "reflection" about the edge.
Tensor grid_sample(const Tensor& x, const Tensor& grid, std::string_view mode = "bilinear",
                   std::string_view padding_mode = "zeros", bool align_corners = false, Out out = {});

}  // namespace onefold
