// The operator of the interpolation family that reads at given points.

#include <algorithm>

#include "onefold/composite.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/interpolation.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "ops/networks/neighbours.h"
#include "ops/support/accumulation.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/promotion.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

enum class Mode : std::uint8_t { nearest, linear, cubic };
enum class Outside : std::uint8_t { zeros, border, reflection };

struct Sampling {
  Mode mode;
  Outside outside;
  bool align_corners;
};

/// A coordinate as a place on an axis of `size`, whose elements stand at the integers.
Tensor place_of(const Tensor& coordinate, std::int64_t size, const Sampling& sampling) {
  // The cubic mode brings each neighbour inside, rather than the place.
  const Outside outside = sampling.mode == Mode::cubic ? Outside::zeros : sampling.outside;
  // Reflection has period 4, and keeps [-1, 1].
  const Tensor folded = outside == Outside::reflection ? 1 - abs((coordinate + 1) % 4 - 2) : coordinate;
  const Tensor place = sampling.align_corners ? (folded + 1) * (0.5 * (size - 1)) : ((folded + 1) * size - 1) * 0.5;
  // Unlike `clip`, this has no gradient at the ends. The last element has no neighbour to give it a slope.
  return outside == Outside::zeros ? place : where(place <= 0, 0, where(place >= size - 1, size - 1, place));
}

/// A whole place, reflected about the edges of the axis.
Tensor mirrored(const Tensor& at, std::int64_t size, bool align_corners) {
  const std::int64_t period = align_corners ? std::max<std::int64_t>(2 * size - 2, 1) : 2 * size;
  const Tensor phase = at % period;
  return minimum(phase, (align_corners ? period : period - 1) - phase);
}

std::vector<Neighbour> neighbours_of(const Tensor& place, Mode mode) {
  if (mode == Mode::nearest) return {{0, where(isnan(place), place, 1)}};
  const Tensor fraction = place - floor(place);
  if (mode == Mode::cubic) return cubic_neighbours(fraction);
  return {{0, 1 - fraction}, {1, fraction}};
}

/// One of the elements around each point.
struct Tap {
  Tensor position;  ///< Among the flattened spatial axes. It is in range even where the element is outside.
  Tensor weight;
  Tensor is_outside;
};

/// Each of `taps`, with each of its neighbours on one more axis.
std::vector<Tap> extended(const std::vector<Tap>& taps, const Tensor& place, std::int64_t size,
                          const Sampling& sampling) {
  const Outside outside = sampling.mode == Mode::cubic ? sampling.outside : Outside::zeros;
  const Tensor first = sampling.mode == Mode::nearest ? round(place) : floor(place);
  std::vector<Tap> more;
  for (const auto& [offset, share] : neighbours_of(place, sampling.mode)) {
    const Tensor at =
        outside == Outside::reflection ? mirrored(first + offset, size, sampling.align_corners) : first + offset;
    const Tensor position = clip(primitive::cast(at, DType::int64), 0, size - 1);
    for (const Tap& tap : taps) {
      more.push_back({tap.position * size + position, tap.weight * share,
                      outside == Outside::zeros ? tap.is_outside | (at < 0) | (at >= size) : tap.is_outside});
    }
  }
  return more;
}

Tensor sampled(const Tensor& input, const Tensor& grid, Mode mode, Outside outside, bool align_corners) {
  const DType dtype = promote_types(floating_dtype("x", input), floating_dtype("grid", grid));
  const int rank = input.ndim() - 2;
  check((rank == 2 || rank == 3) && grid.ndim() == input.ndim() && grid.shape(0) == input.shape(0) &&
            grid.shape(-1) == rank,
        ErrorKind::shape, "x must be [N, C, 2 or 3 spatial axes], and grid [N, as many sizes, that count], got shapes ",
        input.shape(), " and ", grid.shape());
  check(!sizes_of(input.shape(), 2, input.ndim()).contains(0), ErrorKind::shape,
        "the spatial axes must not be empty, got shape ", input.shape());
  check(mode != Mode::cubic || rank == 2, ErrorKind::shape, R"(mode "bicubic" needs 2 spatial axes, got shape )",
        input.shape());
  const Dims sizes = sizes_of(grid.shape(), 1, rank + 1);
  const Tensor x = flatten(working(convert(input, dtype)), 2);
  const Tensors coordinates = unstack(reshape(convert(grid, x.dtype()), {x.shape(0), 1, sizes.product(), rank}), -1);

  const Sampling sampling{mode, outside, align_corners};
  std::vector<Tap> taps{{0, 1.0, false}};
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t size = input.shape(2 + axis);
    taps = extended(taps, place_of(coordinates[rank - 1 - axis], size, sampling), size, sampling);
  }
  Tensor total;
  for (const Tap& tap : taps) {
    const Tensor term =
        where(tap.is_outside, 0, tap.weight) * where(tap.is_outside, 0, take_along_axis(x, tap.position));
    total = total.defined() ? total + term : term;
  }
  return convert(reshape(total, spliced(input.shape(), 2, input.ndim(), sizes)), dtype);
}

}  // namespace

Tensor grid_sample(const Tensor& x, const Tensor& grid, std::string_view mode, std::string_view padding_mode,
                   bool align_corners, Out out) {
  static const Composite op("grid_sample", sampled);
  const Outside outside = blaming("grid_sample", [&] {
    check(mode == "bilinear" || mode == "nearest" || mode == "bicubic", ErrorKind::value,
          R"(mode must be "bilinear", "nearest" or "bicubic", got ")", mode, '"');
    if (padding_mode == "zeros") return Outside::zeros;
    check(padding_mode == "border" || padding_mode == "reflection", ErrorKind::value,
          R"(padding_mode must be "zeros", "border" or "reflection", got ")", padding_mode, '"');
    return padding_mode == "border" ? Outside::border : Outside::reflection;
  });
  const Mode smooth = mode == "bicubic" ? Mode::cubic : Mode::linear;
  return op(x, grid, mode == "nearest" ? Mode::nearest : smooth, outside, align_corners, out);
}

}  // namespace onefold

namespace onefold::sampling {

/// The image is small, as a place's rounding error grows with the size of its axis.
static Operands with_grid(const Dims& s) { return {{{first(s), 2, 3, 4}}, {{first(s), 2, last(s) % 50, 2}, unit}}; }

static const StatedSamples stated([](Sampler& sample) { sample("grid_sample", with_grid, cancelling); });

}  // namespace onefold::sampling
