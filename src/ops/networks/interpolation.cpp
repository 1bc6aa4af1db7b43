#include "onefold/ops/interpolation.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "onefold/ops/compare.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "onefold/ops/pooling.h"
#include "onefold/ops/reduction.h"
#include "ops/networks/neighbours.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"
#include "ops/support/windows.h"

namespace onefold {

using namespace ops;

namespace {

enum class Mode : std::uint8_t { nearest, nearest_exact, area, linear, bilinear, trilinear, bicubic, lanczos };
constexpr std::array<std::string_view, 8> mode_names{"nearest",  "nearest-exact", "area",    "linear",
                                                     "bilinear", "trilinear",     "bicubic", "lanczos"};
/// The number of spatial axes that each mode needs, or 0 for any.
constexpr std::array mode_ranks{0, 0, 0, 1, 2, 3, 2, 0};

/// One axis of the result.
struct Grid {
  int axis;
  std::int64_t size;   ///< In `x`.
  std::int64_t count;  ///< In the result.
  double step;         ///< Between neighbours in the result, in elements of `x`.
};

/// `x` at whole floating-point positions, with its edges repeated outward.
Tensor at(const Tensor& x, const Tensor& positions, const Grid& grid) {
  return slices_at(x, clip(convert(positions, DType::int64), 0, grid.size - 1), grid.axis);
}

Tensor nearest(const Tensor& x, const Grid& grid, bool exact) {
  const std::int64_t repeats = grid.count / grid.size;
  if (repeats * grid.size == grid.count && grid.step == 1.0 / static_cast<double>(repeats)) {
    const Tensor repeated =
        stretched(expand_dims(x, grid.axis + 1), spliced(x.shape(), grid.axis + 1, grid.axis + 1, {repeats}));
    return primitive::reshape(repeated, spliced(x.shape(), grid.axis, grid.axis + 1, {grid.count}));
  }
  // PyTorch rounds to float32 here, which decides the elements that fall on a border. Long axes need more digits.
  constexpr std::int64_t longest_in_float32 = 1 << 20;
  const DType dtype = std::max(grid.size, grid.count) <= longest_in_float32 ? DType::float32 : DType::float64;
  return at(x, floor((convert(numbered(grid.count), dtype) + (exact ? 0.5 : 0.0)) * grid.step), grid);
}

/// Where each element of the result lies in `x`, as a whole position and the fraction beyond it.
struct Places {
  Tensor whole;
  Tensor fraction;  ///< It broadcasts with the result.
};

Places places_of(const Tensor& x, const Grid& grid, bool align_corners, bool stays_inside) {
  const Tensor i = convert(numbered(grid.count), wider_dtype(x.dtype()).value_or(x.dtype()));
  const auto last = static_cast<double>(grid.size - 1);
  Tensor place = align_corners ? i * last / std::max<std::int64_t>(grid.count - 1, 1) : (i + 0.5) * grid.step - 0.5;
  if (stays_inside) place = maximum(place, 0.0);
  const Tensor whole = floor(place);
  const Dims along = spliced(Dims::filled(x.ndim() - 1 - grid.axis, 1), 0, 0, {grid.count});
  return {whole, primitive::reshape(convert(place - whole, x.dtype()), along)};
}

Tensor linear(const Tensor& x, const Grid& grid, bool align_corners) {
  if (grid.count == grid.size) return x;  // whatever the step, as in PyTorch
  const auto [whole, t] = places_of(x, grid, align_corners, true);
  return at(x, whole, grid) * (1 - t) + at(x, whole + 1, grid) * t;
}

Tensor cubic(const Tensor& x, const Grid& grid, bool align_corners) {
  if (grid.count == grid.size && (grid.step == 1 || align_corners)) return x;
  const auto [whole, t] = places_of(x, grid, align_corners, false);
  Tensor total;
  for (const auto& [offset, weight] : cubic_neighbours(t)) {
    const Tensor term = at(x, offset == 0 ? whole : whole + offset, grid) * weight;
    total = total.defined() ? total + term : term;
  }
  return total;
}

/// How far the antialiasing filter of a mode reaches.
double radius_of(Mode mode) { return mode == Mode::lanczos ? 3 : mode == Mode::bicubic ? 2 : 1; }

/// That filter, within its radius.
Tensor filter_at(const Tensor& distance, Mode mode) {
  if (mode == Mode::lanczos) return sinc(distance) * sinc(distance / 3);
  if (mode != Mode::bicubic) return 1 - distance;
  return where(distance < 1, (1.5 * distance - 2.5) * square(distance) + 1,
               0.5 * (1 - distance) * square(distance - 2));
}

Tensor antialiased(const Tensor& x, const Grid& grid, Mode mode, bool align_corners) {
  if (grid.count == grid.size) return x;
  const auto last = static_cast<double>(grid.size - 1);
  const double step = !align_corners ? grid.step : grid.count > 1 ? last / static_cast<double>(grid.count - 1) : 0;
  const double stretch = std::max(step, 1.0);
  const double reach = radius_of(mode) * stretch;
  const auto taps = static_cast<std::int64_t>(std::min(std::ceil(2 * reach), last + 1));

  const DType dtype = wider_dtype(x.dtype()).value_or(x.dtype());
  const Tensor place = (convert(numbered(grid.count), dtype) + 0.5) * step - 0.5;
  const Tensor positions = maximum(floor(place - reach) + 1, 0) + convert(numbered(taps, 1), dtype);
  const Tensor distance = abs(positions - place) / stretch;
  const Tensor is_inside = (distance < radius_of(mode)) & (positions <= last);
  const Tensor raw = where(is_inside, filter_at(distance, mode), 0);
  const Tensor weights = convert(raw / primitive::reduce(raw, Reduction::sum, {0}), x.dtype());
  // A spare tap reads within its own window, so that a NaN beyond that does not spread.
  const Tensor terms = at(x, where(is_inside, positions, round(place)), grid) *
                       reshape(weights, spliced(Dims::filled(x.ndim() - 1 - grid.axis, 1), 0, 0, weights.shape()));
  constexpr std::int64_t longest_narrow_sum = 64;
  if (taps > longest_narrow_sum) return sum(terms, grid.axis);
  return squeeze(primitive::reduce(terms, Reduction::sum, {grid.axis}), grid.axis);
}

/// `factors` holds the bits of doubles.
std::vector<Grid> grids_of(const Tensor& x, const Dims& size, const Dims& factors, bool recompute_scale_factor) {
  const int rank = x.ndim() - 2;
  check(size.empty() != factors.empty(), ErrorKind::value, "exactly one of size and scale_factor is needed, got ",
        size.empty() ? "neither" : "both");
  check(factors.size() <= 1 || factors.size() == rank, ErrorKind::value,
        "scale_factor must have one value, or one for each spatial axis (", rank, "), got ", factors.size());
  std::vector<Grid> grids;
  for (int i = 0; i < rank; ++i) {
    const auto length = static_cast<double>(x.shape(2 + i));
    const double factor = factors.empty() ? 0 : std::bit_cast<double>(factors[factors.size() == 1 ? 0 : i]);
    check(factors.empty() || (length * factor >= 1 && length * factor < 0x1p31), ErrorKind::value,
          "scale_factor must give sizes of at least 1 and under 2^31, got ", factor, " for shape ", x.shape());
    const auto count =
        factors.empty() ? per_axis("size", size, rank, 1)[i] : static_cast<std::int64_t>(length * factor);
    const double step = factors.empty() || recompute_scale_factor ? length / static_cast<double>(count) : 1 / factor;
    grids.push_back({2 + i, x.shape(2 + i), count, step});
  }
  return grids;
}

Tensor resized(const Tensor& input, const Dims& size, const Dims& factors, Mode mode, bool align_corners,
               bool recompute_scale_factor, bool antialias) {
  // The nearest modes only move elements, so they suit labels and masks too.
  const bool moves = mode == Mode::nearest || mode == Mode::nearest_exact;
  const DType dtype = moves ? input.dtype() : real_floating(input.dtype());
  const int rank = input.ndim() - 2;
  const std::string_view name = mode_names[static_cast<int>(mode)];
  const int needed = mode_ranks[static_cast<int>(mode)];
  check(rank >= 1 && rank <= 3 && !spatial_sizes(input, rank).contains(0), ErrorKind::shape,
        "x must be [batch, channels] and 1 to 3 spatial axes that are not empty, got shape ", input.shape());
  check(needed == 0 || needed == rank, ErrorKind::shape, "mode '", name, "' needs x with ", needed + 2,
        " axes, got shape ", input.shape());
  check(needed != 0 || !align_corners, ErrorKind::value, "align_corners needs a linear or cubic mode, got '", name,
        "'");
  check(needed != 0 || antialias == (mode == Mode::lanczos), ErrorKind::value, "mode '", name,
        "' needs antialias to be ", antialias ? "false" : "true");
  std::vector<Grid> grids = grids_of(input, size, factors, recompute_scale_factor);
  if (mode == Mode::area) {
    Dims counts;
    for (const Grid& grid : grids) counts.push_back(grid.count);
    return std::array{adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d}[rank - 1](input, counts, {});
  }
  Tensor x = moves ? input : working(input);
  // Gathering along the last axis costs most for each element, so it comes after the axes that shrink, and before those
  // that grow.
  std::ranges::reverse(grids);
  std::ranges::stable_partition(grids,
                                [&](const Grid& grid) { return grid.count < grid.size && grid.axis < x.ndim() - 1; });
  for (const Grid& grid : grids) {
    x = moves       ? nearest(x, grid, mode == Mode::nearest_exact)
        : antialias ? antialiased(x, grid, mode, align_corners)
                    : (mode == Mode::bicubic ? cubic : linear)(x, grid, align_corners);
  }
  return convert(x, dtype);
}

Tensor from_nearer_end(const Tensor& start, const Tensor& end, const Tensor& weight) {
  const Tensor is_near_start = weight < 0.5;
  return where(is_near_start, start, end) + where(is_near_start, weight, weight - 1) * (end - start);
}

Tensor between(const Tensor& start, const Tensor& end, const Tensor& weight) {
  const DType dtype = promoted({start, end, weight}, Domain::floating);
  const Tensor a = convert(start, dtype);
  const Tensor b = convert(end, dtype);
  const Tensor w = convert(weight, dtype);
  // The way from one end may be up to twice as long as the largest number. Halved, it fits whenever the result does.
  const Tensor fits = isfinite(from_nearer_end(a, b, w));
  const Tensor result = from_nearer_end(where(fits, a, a * 0.5), where(fits, b, b * 0.5), w);
  return where(fits, result, result * 2);
}

}  // namespace

Tensor interpolate(const Tensor& x, const Dims& size, const std::vector<double>& scale_factor, std::string_view mode,
                   bool align_corners, bool recompute_scale_factor, bool antialias, Out out) {
  static const Composite op("interpolate", resized);
  return blaming("interpolate", [&] {
    const auto* const named = std::ranges::find(mode_names, mode);
    check(named != mode_names.end(), ErrorKind::value,
          "mode must be 'nearest', 'nearest-exact', 'linear', 'bilinear', 'trilinear', 'bicubic', 'lanczos' or "
          "'area', got '",
          mode, "'");
    Dims factors;
    for (const double factor : scale_factor) factors.push_back(std::bit_cast<std::int64_t>(factor));
    return op(x, size, factors, static_cast<Mode>(named - mode_names.begin()), align_corners, recompute_scale_factor,
              antialias, out);
  });
}

Tensor interpolate(const Tensor& x, const Dims& size, const std::vector<double>& scale_factor, std::string_view mode,
                   bool align_corners, bool recompute_scale_factor, Out out) {
  return interpolate(x, size, scale_factor, mode, align_corners, recompute_scale_factor, false, out);
}

Tensor lerp(const Tensor& start, const Tensor& end, const Tensor& weight, Out out) {
  static const Composite op("lerp", keeping_numbers(between));
  return op(start, end, weight, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  // The places that these sizes give are exact in float32, which is all that some devices have.
  sample("interpolate:nearest", an_image<2>, exact, [](const SampleCall& x) {
    return interpolate(x[0], {}, {2, 1.7}, "nearest", false, false, x.out);
  });
  sample("interpolate:bilinear", an_image<2>, cancelling,
         {{"size", {9, 17}}, {"mode", "bilinear"}, {"align_corners", true}});
  sample("interpolate:bicubic", an_image<2>, cancelling, {{"scale_factor", 2}, {"mode", "bicubic"}});
  sample("interpolate:antialiased", an_image<2>, cancelling, {{"size", 2}, {"mode", "bilinear"}, {"antialias", true}});
  sample("lerp", {small, small, unit}, cancelling);
});

}  // namespace onefold::sampling
