#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "onefold/operator.h"
#include "onefold/primitives.h"

// What convolution, pooling and resizing share: windows that slide over the last axes of a tensor.
namespace onefold::ops {

/// How windows slide along one axis. Window i has tap k at position i * stride + k * dilation - before.
struct Slide {
  std::int64_t size = 0;  ///< Of the axis, without padding.
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;  ///< Negative if the windows skip the start of the axis.
  std::int64_t count = 0;   ///< Of windows.

  std::int64_t span() const { return (taps - 1) * dilation + 1; }
  /// How far the last window passes the end of the axis. Negative if it stops short.
  std::int64_t after() const { return (count - 1) * stride + span() - before - size; }
};

/// One for each of the last axes of a tensor.
using Slides = std::vector<Slide>;

/// One field of each, such as `&Slide::count`.
Dims each_of(const Slides& slides, std::int64_t Slide::*field);

std::vector<std::int64_t> as_attributes(const Slides& slides);
Slides slides_in(Attributes attributes);

/// A parameter that has one value for all `rank` axes or one for each, as one for each. They must be at least `least`,
/// and under 2^31, so that no product of two overflows.
Dims per_axis(std::string_view name, const Dims& given, int rank, std::int64_t least);
/// Throws unless `x` is [batch, channels, spatial...] or [channels, spatial...], with `rank` spatial axes.
void check_spatial(const Tensor& x, int rank);
/// The sizes of the last `rank` axes.
Dims spatial_sizes(const Tensor& x, int rank);
/// `dtype`, or an error unless it is a real floating-point one.
DType real_floating(DType dtype);

/// As many windows as fit on axes of `sizes` that have `padding` at each end. With `ceil_mode`, a last one may also
/// pass the end, if it starts before the padding there. An axis without a window is an error.
Slides sliding(const Dims& sizes, const Dims& taps, const Dims& stride, const Dims& padding, const Dims& dilation,
               bool ceil_mode = false);

/// `x` with `before` and `after` elements of `fill` around each of its last axes. Negative widths remove elements.
Tensor padded(const Tensor& x, const Dims& before, const Dims& after, const Tensor& fill);

/// [leading..., sizes...] as [taps..., leading..., counts...], with `fill` outside `x`. Only padding is a copy.
Tensor windows_of(const Tensor& x, const Slides& slides, const Tensor& fill = 0);
/// The transpose of a linear `function` of one tensor of `shape`, applied to `y`. That of `windows_of` adds the windows
/// up where they came from.
Tensor transposed(const std::function<Tensor(const Tensor&)>& function, const Dims& shape, const Tensor& y);

/// 0, 1, ..., length - 1 as int64, followed by `trailing` axes of size 1.
Tensor numbered(std::int64_t length, int trailing = 0);

}  // namespace onefold::ops
