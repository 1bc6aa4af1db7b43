#include <algorithm>
#include <array>
#include <bit>

#include "core/layout.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/detection.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "onefold/ops/reduction.h"
#include "ops/networks/row_sums.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/masks.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"
#include "ops/support/windows.h"

namespace onefold {

using namespace ops;

namespace {

/// The samples of a bin are taken in square blocks. One block holds them all, up to this many on each axis.
constexpr std::int64_t widest_block = 4;
constexpr std::int64_t most_blocks = std::int64_t{1} << 31;
constexpr std::int64_t widest_bin = 1 << 22;  // float32 still tells its samples apart

std::int64_t block_side(std::int64_t ratio) { return ratio > 0 && ratio <= widest_block ? ratio : 3; }

/// The boxes along one axis of the image.
struct Extent {
  Tensor start;
  Tensor bin;      ///< The size of each.
  Tensor samples;  ///< In each bin.
  /// Without a ratio, this many samples of a bin are enough to cross the image, and the others are not taken.
  std::optional<std::int64_t> most_taken;

  Tensor blocks(std::int64_t side) const { return ceil((most_taken ? minimum(samples, *most_taken) : samples) / side); }
};

/// Down and across, for images of this `dtype`, height and width.
std::array<Extent, 2> extents_of(const Tensor& boxes, DType dtype, const Dims& image, const Dims& output_size,
                                 double scale, std::int64_t ratio, bool aligned) {
  const DType common = promote_types(floating_dtype("boxes", boxes), promote_types(dtype, DType::float32));
  check(boxes.ndim() == 2 && boxes.shape(1) == 5, ErrorKind::shape,
        "boxes must be [K, 5], with the number of an image first, got shape ", boxes.shape());
  const Dims bins = per_axis("output_size", output_size, 2, 1);
  const Tensors edges = unstack(convert(boxes, common) * scale, 1);
  const auto along = [&](int axis) -> Extent {
    const Tensor start = edges[2 - axis] - (aligned ? 0.5 : 0);
    const Tensor size = edges[4 - axis] - (aligned ? 0.5 : 0) - start;
    const Tensor bin = (aligned ? size : maximum(size, 1)) / bins[axis];
    if (ratio > 0) return {start, bin, full_like(bin, ratio), std::nullopt};
    return {start, bin, maximum(ceil(stop_gradient(bin)), 0), 2 * image[axis] + 4};
  };
  return {along(0), along(1)};
}

/// The pixels that the samples of a block read, along one axis. Each is [taps, bins, blocks], which fills vectors.
struct Taps {
  Tensor position;  ///< Negative for a sample that does not count.
  Tensor weight;
};

/// `block` is the number of each block along this axis of its bin.
Taps taps_of(const Extent& extent, const Tensor& block, std::int64_t side, std::int64_t bins, std::int64_t size) {
  const DType dtype = widened(extent.start).dtype();
  const Tensor tap = numbered(2 * side, 2);
  const Tensor beyond = tap & 1;
  const Tensor bin = convert(numbered(bins, 1), dtype);
  const Tensor share = 1 / maximum(convert(extent.samples, dtype), 1);
  Tensor sample = convert(block * side + (tap >> 1), dtype);
  if (extent.most_taken) {
    const Tensor before_image = stop_gradient(((-1 - extent.start) / extent.bin - bin) * extent.samples) - 1;
    sample = sample + where(extent.samples > *extent.most_taken, maximum(floor(before_image), 0), 0);
  }
  const Tensor place = extent.start + (bin + (sample + 0.5) * share) * extent.bin;
  const Tensor is_counted = (sample < extent.samples) & ~((place < -1) | (place > size));
  const Tensor inside = where(place <= 0, 0, where(place >= size - 1, size - 1, place));
  const Tensor fraction = inside - floor(inside);
  return {where(is_counted, minimum(primitive::cast(inside, DType::int64) + beyond, size - 1), -1),
          convert(where(beyond == 0, 1 - fraction, fraction) * share, extent.start.dtype())};
}

/// Samples that are at most a pixel apart share their pixels, of which `side` samples have one more.
Taps merged(const Taps& taps, std::int64_t side, std::int64_t size) {
  const Tensor pixel = min(where(taps.position < 0, size, taps.position), 0) + numbered(side + 1, 2);
  const Tensor reads = expand_dims(taps.position, 1) == pixel;
  return {where(any(reads, 0), pixel, -1), sum(where(reads, expand_dims(taps.weight, 1), 0), 0)};
}

/// A row for each pixel. The spare one at the end makes it a copy, whose rows are dense.
Tensor channels_last(const Tensor& x) {
  const Tensor rows = flatten(permute_dims(working(x), {0, 2, 3, 1}), 0, 2);
  return concat({rows, zeros({1, x.shape(1)}, rows.dtype())});
}

/// `total` is at least the number of blocks in all boxes.
Tensor aligned_regions(const Tensor& x, const Tensor& boxes, const Dims& output_size, double scale, std::int64_t ratio,
                       bool aligned, std::int64_t total) {
  const DType dtype = x.dtype();
  auto [down, across] = extents_of(boxes, dtype, spatial_sizes(x, 2), output_size, scale, ratio, aligned);
  const Dims bins = per_axis("output_size", output_size, 2, 1);
  const std::int64_t count = boxes.shape(0), channels = x.shape(1), height = x.shape(2), width = x.shape(3);
  const std::int64_t side = block_side(ratio);
  if (count == 0) return zeros({0, channels, bins[0], bins[1]}, dtype);

  Tensor image = row_numbers(primitive::cast(in_line(narrowed(boxes, 1, 0, 1)), DType::int64), x.shape(0));
  Tensor group, block_row = zeros({count}, DType::int64), block_column = block_row;
  if (side != ratio) {
    const Tensor columns = primitive::cast(across.blocks(side), DType::int64);
    const Parts parts = dealt(primitive::cast(down.blocks(side), DType::int64) * columns, total);
    group = parts.group;
    for (Tensor* each : {&image, &down.start, &down.bin, &down.samples, &across.start, &across.bin, &across.samples})
      *each = slices_at(*each, group, 0);
    const Tensor period = maximum(slices_at(columns, group, 0), 1);
    block_row = floor_divide(parts.number, period);
    block_column = parts.number - block_row * period;
  }
  Taps rows = taps_of(down, block_row, side, bins[0], height);
  Taps columns = taps_of(across, block_column, side, bins[1], width);
  if (ratio <= 0) {
    rows = merged(rows, side, height);
    columns = merged(columns, side, width);
  }

  // The axes are the block, the row and column of the bin, and each pair of taps.
  const std::int64_t taps = rows.weight.shape(0);
  const Tensor pair = numbered(taps * taps);
  const auto at = [](const Tensor& t, const Tensor& tap) { return slices_at(permute_dims(t, {2, 1, 0}), tap, 2); };
  const auto of_row = [&](const Tensor& t) { return expand_dims(at(t, floor_divide(pair, taps)), 2); };
  const auto of_column = [&](const Tensor& t) { return expand_dims(at(t, pair % taps), 1); };
  const Tensor row = of_row(where(rows.position < 0, -1, (image * height + rows.position) * width));
  const Tensor column = of_column(columns.position);
  const Tensor sums = row_sums(channels_last(x), in_line(where((row | column) < 0, -1, row + column)),
                               Groups::even(image.size() * bins.product(), pair.size()),
                               in_line(of_row(rows.weight) * of_column(columns.weight)));
  const Tensor pooled = by_group(reshape(sums, {image.size(), bins.product() * channels}), group, count);
  return convert(permute_dims(reshape(pooled, {count, bins[0], bins[1], channels}), {0, 3, 1, 2}), dtype);
}

/// At least the number of blocks in all boxes.
std::int64_t total_blocks(const Tensor& boxes, DType dtype, const Dims& image, const Dims& output_size, double scale,
                          std::int64_t ratio, bool aligned) {
  static const Composite counted("roi_blocks", [](const Tensor& boxes, DType dtype, const Dims& image, const Dims& bins,
                                                  double scale, bool aligned) {
    const auto [down, across] = extents_of(boxes, dtype, image, bins, scale, 0, aligned);
    const Tensor blocks = minimum(down.blocks(block_side(0)) * across.blocks(block_side(0)), most_blocks);
    const Tensor is_sane = isfinite(down.bin + across.bin) & (maximum(down.bin, across.bin) < widest_bin);
    return sum(primitive::cast(where(is_sane, blocks, most_blocks), DType::int64));
  });
  if (ratio > 0) {
    const std::int64_t count = boxes.ndim() == 2 ? boxes.shape(0) : 0, per_axis = (ratio - 1) / block_side(ratio) + 1;
    check(per_axis < most_blocks / per_axis / std::max<std::int64_t>(count, 1), ErrorKind::value,
          "the boxes must need under 2^34 samples for a bin of each, got sampling_ratio ", ratio);
    return count * per_axis * per_axis;
  }
  const Tensor needed = counted(stop_gradient(boxes), dtype, image, output_size, scale, aligned);
  check_readable(needed, "give a sampling_ratio over 0");
  const auto total = needed.item<std::int64_t>();
  check(total < most_blocks, ErrorKind::value,
        "the boxes must be finite, with bins of under 2^22 pixels a side and under 2^34 samples for a bin of each: "
        "clip them, or give a sampling_ratio");
  // Rounded up by at most an eighth, so that similar calls share a plan.
  const auto unit = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(total / 8 + 1));
  return round_up(std::max<std::int64_t>(total, 1), unit);
}

}  // namespace

Tensor roi_align(const Tensor& x, const Tensor& boxes, const Dims& output_size, double spatial_scale,
                 std::int64_t sampling_ratio, bool aligned, Out out) {
  static const Composite op("roi_align", aligned_regions);
  return blaming("roi_align", [&] {
    check(x.ndim() == 4 && !spatial_sizes(x, 2).contains(0), ErrorKind::shape,
          "x must be [N, C, H, W] with at least one pixel, got shape ", x.shape());
    const std::int64_t total = total_blocks(boxes, floating_dtype("x", x), spatial_sizes(x, 2), output_size,
                                            spatial_scale, sampling_ratio, aligned);
    return op(x, boxes, output_size, spatial_scale, sampling_ratio, aligned, total, out);
  });
}

}  // namespace onefold

namespace onefold::sampling {

static Operands with_boxes(const Dims& s) { return {{{2, 3, 4, 5}}, {{last(s) % 20, 5}, {0, 1.5}, DType::float32}}; }

static const StatedSamples stated([](Sampler& sample) {
  sample("roi_align", with_boxes, cancelling, {{"output_size", 2}, {"spatial_scale", 2}, {"sampling_ratio", 2}});
});

}  // namespace onefold::sampling
