#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ops/support/windows.h"

// How pooling goes through its windows, sliding or adaptive. Large windows are taken one axis at a time, so the work
// grows with their sides rather than their area, and no value is much larger than the image or the result.
namespace onefold::ops {

/// The `count` windows of adaptive pooling on an axis of `size`. If they differ in width or in their distance apart,
/// the slide is uneven: its stride is 0 and `taps` is the greatest width. Only pooling understands such a slide.
Slide adaptive_slide(std::int64_t size, std::int64_t count);
inline bool is_uneven(const Slide& slide) { return slide.stride == 0; }
inline bool is_whole_axis(const Slide& slide) {
  return slide.taps == slide.size && slide.count == 1 && slide.before == 0;
}

/// Runs of one axis, each from its `start` up to its `end`.
struct Ranges {
  Tensor start;
  Tensor end;
};

/// The adaptive windows that have these numbers.
Ranges adaptive_ranges(const Slide& slide, const Tensor& numbers);

/// The same windows, less the first and last taps that lie in the padding for all of them.
Slide without_idle_taps(Slide slide);

/// Whether a reduction over them is one elementwise pass.
bool has_few_taps(const Slides& slides);
/// Poolings along one axis each, which in turn amount to `slides`. Axes that grow come last. Otherwise the last axis
/// does, as vectors suit it least and it has least data by then.
std::vector<Slides> axis_by_axis(const Slides& slides);
/// `slides` alone if one reduction suits them, and otherwise `axis_by_axis`.
std::vector<Slides> stages_of(const Slides& slides);

/// `values` along `axis` of a tensor of `rank` axes.
Tensor along(const Tensor& values, int axis, int rank);
/// Makes one axis of the first `count`.
Tensor joined(const Tensor& x, int count);
/// Reduces the first axis, and drops it.
Tensor over_taps(const Tensor& taps, Reduction reduction);

/// Turns [leading..., sizes...] into [taps, leading..., counts...], with a fill value outside each window.
using TapsOf = std::function<Tensor(const Tensor& x, const Tensor& fill)>;
/// An elementwise function of the taps of some tensors.
using Terms = std::function<Tensor(const TapsOf&)>;

/// Reduces `terms` over the windows of tensors like `x`. If an axis is uneven, it must be the only one that is pooled.
Tensor over_windows(const Tensor& x, const Slides& slides, Reduction reduction, const Terms& terms);
/// For each element of the image, the sum of `y` over the windows that hold it. One axis is pooled, with no dilation.
Tensor sums_over_holders(const Tensor& y, const Slides& stage);

}  // namespace onefold::ops
