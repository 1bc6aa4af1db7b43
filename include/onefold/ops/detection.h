// Object detection
#pragma once

#include <cstdint>
#include <optional>

#include "onefold/tensor.h"

// A box is (x1, y1, x2, y2): its left, top, right and bottom edges. Boxes are real floating-point.
namespace onefold {

/// Non-maximum suppression: the int64 positions of the `boxes` [N, 4] that stay, in descending order of their `scores`
/// [N]. In that order, a box stays unless its intersection over union with one that stayed is over `iou_threshold`. Of
/// equal scores the first comes first. The work is N times the number that stay, and the memory is linear.
///
/// Without `size` the length depends on data, so the call waits for the device, and cannot be traced. With it, the
/// search stops at that many, and the result is padded to it with -1.
Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold,
           /*keywords*/ std::optional<std::int64_t> size = std::nullopt, Out out = {});

/// Pools regions of the images `x` [N, C, H, W] to shape [K, C, output_size...], as torchvision does. Each of the K
/// rows of `boxes` is the number of an image, which must be in [0, N), and then a box.
///
/// A box is scaled by `spatial_scale`. With `aligned` it then moves back by half a pixel, and otherwise it grows to at
/// least one pixel each way. Each of its bins is the mean of `sampling_ratio` by `sampling_ratio` evenly spaced
/// bilinear samples. A sample that is over one pixel outside the image is 0. Gradients reach the boxes too.
///
/// A `sampling_ratio` of 0 or less takes ceil(size of a bin) samples on each axis. The work then depends on data, so
/// the call waits for the device, and the boxes cannot be traced.
Tensor roi_align(const Tensor& x, const Tensor& boxes, const Dims& output_size, double spatial_scale = 1.0,
                 std::int64_t sampling_ratio = -1, bool aligned = false, Out out = {});

}  // namespace onefold
