#include "ops/networks/pooling_windows.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/layout.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/shapes.h"

namespace onefold::ops {
namespace {

/// The compiler makes one elementwise pass of a reduction over this many taps.
constexpr double most_taps_at_once = 27;

bool is_identity(const Slide& slide) { return slide.taps == 1 && slide.stride == 1 && slide.count == slide.size; }
Slide identity_slide(std::int64_t size) { return {.size = size, .count = size}; }

/// The quotient of integers that are not negative.
Tensor quotient(const Tensor& x, std::int64_t divisor) {
  return primitive::elementwise(Primitive::div, {x, stretched(convert(divisor, x.dtype()), x.shape())});
}

/// The windows that hold each of these elements of the axis. There must be no dilation.
Ranges holders_of(const Slide& slide, const Tensor& elements) {
  // Window i holds element p if i / count < (p + 1) / size and p / size < (i + 1) / count, which is symmetric.
  if (is_uneven(slide)) return adaptive_ranges(adaptive_slide(slide.count, slide.size), elements);
  return {quotient(maximum(elements + (slide.before - slide.taps + slide.stride), 0), slide.stride),
          minimum(quotient(elements + (slide.before + slide.stride), slide.stride), slide.count)};
}

std::int64_t most_holders(const Slide& slide) {
  if (is_uneven(slide)) return adaptive_slide(slide.count, slide.size).taps;
  return std::min(ceil_div(slide.taps, slide.stride), slide.count);
}

/// [longest, the shape of `x` with an element for each range on `axis`], with `fill` past the end of each range.
Tensor gathered(const Tensor& x, int axis, const Ranges& ranges, std::int64_t longest, const Tensor& fill) {
  const Tensor wanted = along(ranges.start, 0, 2) + numbered(longest);
  const Dims lined_up = spliced(Dims::filled(x.ndim(), 1), axis, axis + 1, wanted.shape());
  const Tensor is_inside = primitive::reshape(wanted < along(ranges.end, 0, 2), lined_up);
  const Tensor elements = slices_at(x, minimum(wanted, x.shape(axis) - 1), axis);
  return where(moveaxis(is_inside, axis + 1, 0), moveaxis(elements, axis + 1, 0), fill);
}

/// Reduces `terms` over `count` ranges of `axis` of tensors like `x`. `ranges_of` gives ranges by their numbers.
Tensor over_ranges(const Tensor& x, int axis, std::int64_t count, std::int64_t longest,
                   const std::function<Ranges(const Tensor&)>& ranges_of, Reduction reduction, const Terms& terms) {
  // A device may write out every tap with its index, and the work on the indices of one line. So large work goes in
  // parts.
  constexpr double bytes_of_a_tap = 20;
  constexpr double bytes_of_index_work = 80;
  const auto lines = static_cast<double>(dropped_shape(x.shape(), {axis}).product());
  const double budget = (24 << 20) + 6 * lines * static_cast<double>(x.shape(axis) + count);
  const double range_bytes = static_cast<double>(longest) * (lines * bytes_of_a_tap + bytes_of_index_work);
  const auto part = static_cast<std::int64_t>(std::ceil(budget / range_bytes));
  Tensors parts;
  for (std::int64_t first = 0; first < count; first += part) {
    const Ranges ranges = ranges_of(numbered(std::min(part, count - first)) + first);
    const auto taps_of = [&](const Tensor& y, const Tensor& fill) { return gathered(y, axis, ranges, longest, fill); };
    parts.push_back(over_taps(terms(taps_of), reduction));
  }
  return primitive::concat(parts, axis);
}

/// Whether there are few windows, and each is work enough for a kernel, in runs that fill vectors.
bool suits_slices(const Tensor& x, int axis, const Slide& slide) {
  constexpr std::int64_t most_slices = 16;
  constexpr std::int64_t least_elements = 1024;
  constexpr std::int64_t shortest_run = 8;
  const std::int64_t run = slide.taps * count_over(x, axis_range(axis + 1, x.ndim()));
  return slide.count <= most_slices && run >= shortest_run && x.size() / slide.count >= least_elements;
}

/// `over_ranges` for the windows of an uneven slide, each as a slice. It takes a kernel for each, but no gather.
Tensor over_slices(int axis, const Slide& slide, Reduction reduction, const Terms& terms) {
  Tensors parts;
  for (std::int64_t i = 0; i < slide.count; ++i) {
    const std::int64_t start = i * slide.size / slide.count;
    const std::int64_t length = ceil_div((i + 1) * slide.size, slide.count) - start;
    const auto taps_of = [&](const Tensor& y, const Tensor& /*fill*/) {
      return expand_dims(moveaxis(narrowed(y, axis, start, length), axis, 0), axis + 1);
    };
    parts.push_back(over_taps(terms(taps_of), reduction));
  }
  return primitive::concat(parts, axis);
}

}  // namespace

Slide adaptive_slide(std::int64_t size, std::int64_t count) {
  // A window starts at most count - gcd parts in count after a whole position.
  const std::int64_t width = ceil_div(size + count - std::gcd(size, count), count);
  return {.size = size, .taps = width, .stride = size % count == 0 ? width : 0, .count = count};
}

Ranges adaptive_ranges(const Slide& slide, const Tensor& numbers) {
  const Tensor scaled = numbers * slide.size;
  return {quotient(scaled, slide.count), quotient(scaled + (slide.size + slide.count - 1), slide.count)};
}

Slide without_idle_taps(Slide slide) {
  const std::int64_t before_last_window = slide.before - (slide.count - 1) * slide.stride;
  const std::int64_t first = ceil_div(std::max<std::int64_t>(before_last_window, 0), slide.dilation);
  slide.taps = std::min(slide.taps, ceil_div(slide.before + slide.size, slide.dilation)) - first;
  slide.before -= first * slide.dilation;
  return slide;
}

bool has_few_taps(const Slides& slides) {
  double taps = 1;  // as integers, they could overflow
  for (const Slide& slide : slides) taps *= static_cast<double>(slide.taps);
  return taps <= most_taps_at_once;
}

std::vector<Slides> axis_by_axis(const Slides& slides) {
  Slides before;
  for (const Slide& slide : slides) before.push_back(identity_slide(slide.size));
  std::vector<Slides> stages;
  for (const bool grows : {false, true}) {
    for (std::size_t i = 0; i < slides.size(); ++i) {
      if (is_identity(slides[i]) || (slides[i].count > slides[i].size) != grows) continue;
      stages.emplace_back(before)[i] = slides[i];
      before[i] = identity_slide(slides[i].count);
    }
  }
  return stages;
}

std::vector<Slides> stages_of(const Slides& slides) {
  const bool at_once =
      std::ranges::none_of(slides, is_uneven) && (has_few_taps(slides) || std::ranges::all_of(slides, is_whole_axis));
  return at_once ? std::vector<Slides>{slides} : axis_by_axis(slides);
}

Tensor along(const Tensor& values, int axis, int rank) {
  Dims shape = Dims::filled(rank, 1);
  shape[axis] = values.size();
  return primitive::reshape(values, shape);
}

Tensor joined(const Tensor& x, int count) {
  return primitive::reshape(x, spliced(x.shape(), 0, count, {count_over(x, axis_range(0, count))}));
}

Tensor over_taps(const Tensor& taps, Reduction reduction) {
  return primitive::reshape(primitive::reduce(taps, reduction, {0}), dropped_shape(taps.shape(), {0}));
}

Tensor over_windows(const Tensor& x, const Slides& slides, Reduction reduction, const Terms& terms) {
  const auto uneven = std::ranges::find_if(slides, is_uneven);
  if (uneven != slides.end()) {
    const int axis = x.ndim() - static_cast<int>(slides.end() - uneven);
    if (suits_slices(x, axis, *uneven)) return over_slices(axis, *uneven, reduction, terms);
    return over_ranges(x, axis, uneven->count, uneven->taps, std::bind_front(adaptive_ranges, *uneven), reduction,
                       terms);
  }
  // An exact cast of the fill keeps the padding of a half type as narrow as the image.
  const auto taps_of = [&](const Tensor& y, const Tensor& fill) {
    return joined(windows_of(y, slides, primitive::cast(fill, y.dtype())), static_cast<int>(slides.size()));
  };
  return over_taps(terms(taps_of), reduction);
}

Tensor sums_over_holders(const Tensor& y, const Slides& stage) {
  const auto moving = std::ranges::find_if_not(stage, is_identity);
  return over_ranges(y, y.ndim() - static_cast<int>(stage.end() - moving), moving->size, most_holders(*moving),
                     std::bind_front(holders_of, *moving), Reduction::sum,
                     [&](const TapsOf& taps_of) { return taps_of(y, 0); });
}

}  // namespace onefold::ops
