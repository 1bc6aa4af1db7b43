#include "onefold/ops/pooling.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <string>

#include "onefold/ops/creation.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"
#include "ops/support/windows.h"

namespace onefold {

using namespace ops;

namespace {

constexpr double lowest = -std::numeric_limits<double>::infinity();

using WithIndices = std::array<Tensor, 2>;

/// The row-major number of each position among axes of these sizes.
Tensor plane_of(const Dims& sizes) {
  return primitive::reshape(primitive::iota(sizes.product(), counting_dtype(sizes.product())), sizes);
}

/// Where in its plane of `x` each of the `maxima` first is.
Tensor positions_of(const Tensor& maxima, const Tensor& x, const Slides& slides) {
  const Taps taps(slides);
  const Dims sizes = each_of(slides, &Slide::size);
  const std::int64_t nowhere = sizes.product();
  const Dims one_plane = spliced(sizes, 0, 0, Dims::filled(x.ndim() - sizes.size(), 1));
  const Tensors values = taps.of(x, lowest);
  Tensors positions = taps.of(primitive::reshape(plane_of(sizes), one_plane), nowhere);
  for (std::size_t i = 0; i < values.size(); ++i)
    positions[i] = where((values[i] == maxima) | isnan(values[i]), positions[i], nowhere);
  return convert(taps.reduce(positions, Reduction::min), DType::int64);
}

Tensor window_maxima(const Tensor& x, const Slides& slides) {
  static const Operator op(
      "window_maxima",
      [](std::span<const Tensor> x, Attributes slides) {
        const Taps taps(slides_in(slides));
        return Tensors{taps.reduce(taps.of(x[0], lowest), Reduction::max)};
      },
      [](const Backward& call) {
        const Tensor& x = call.inputs[0];
        const Slides slides = slides_in(call.attributes);
        const int axis = x.ndim() - static_cast<int>(slides.size());
        const auto flat = [&](const Tensor& t) {
          return primitive::reshape(t, spliced(t.shape(), axis, t.ndim(), {count_over(t, axis_range(axis, t.ndim()))}));
        };
        const Tensor sums = primitive::scatter(flat(zeros_like(x)), flat(positions_of(call.outputs[0], x, slides)),
                                               flat(call.gradients[0]), axis, ScatterMode::add);
        return Tensors{primitive::reshape(sums, x.shape())};
      });
  return op({&x, 1}, as_attributes(slides));
}

/// The sum of each window over the integer `divisor`, which broadcasts with the result.
Tensor window_means(const Tensor& x, const Tensor& divisor, const Slides& slides) {
  static const Operator op(
      "window_means",
      [](std::span<const Tensor> in, Attributes slides) {
        const Taps taps(slides_in(slides));
        const auto means = [&](const Tensor& x) {
          Tensors terms = taps.of(x);
          for (Tensor& term : terms) term = widened(term);
          return taps.reduce(terms, Reduction::sum) / in[1];
        };
        return Tensors{convert(without_overflow(in[0], means), in[0].dtype())};
      },
      [](const Backward& call) {
        const Slides slides = slides_in(call.attributes);
        const Tensor share = working(call.gradients[0]) / call.inputs[1];
        const Tensor shares = stretched(share, spliced(share.shape(), 0, 0, each_of(slides, &Slide::taps)));
        const auto windows = [&](const Tensor& x) { return windows_of(x, slides); };
        return Tensors{transposed(windows, call.inputs[0].shape(), shares), {}};
      });
  return op(Tensors{x, divisor}, as_attributes(slides));
}

/// The spatial sizes of `x`, once it is known to suit pooling.
Dims pooled_sizes(const Tensor& x, int rank) {
  real_floating(x.dtype());
  check_spatial(x, rank);
  const Dims sizes = spatial_sizes(x, rank);
  check(!sizes.contains(0), ErrorKind::shape, "the spatial axes must not be empty, got shape ", x.shape());
  return sizes;
}

/// Whether a window that starts in the padding steps over the whole axis.
bool misses_the_axis(const Slide& slide) {
  if (slide.size >= slide.dilation) return false;
  for (std::int64_t i = 0; i < slide.count && i * slide.stride < slide.before; ++i) {
    const std::int64_t first_inside = slide.dilation - 1 - (slide.before - i * slide.stride - 1) % slide.dilation;
    if (first_inside >= slide.size) return true;
  }
  return false;
}

Slides pools(const Tensor& x, int rank, const Dims& kernel_size, const Dims& stride, const Dims& padding,
             const Dims& dilation, bool ceil_mode) {
  Slides slides =
      sliding(pooled_sizes(x, rank), kernel_size, stride.empty() ? kernel_size : stride, padding, dilation, ceil_mode);
  for (const Slide& slide : slides) {
    check(slide.before <= slide.span() / 2, ErrorKind::value, "padding must be at most half of a window, got ", padding,
          " for kernel_size ", kernel_size, " and dilation ", dilation);
    check(!misses_the_axis(slide), ErrorKind::shape, "each window must hold an element of x, got dilation ", dilation,
          " and padding ", padding, " for shape ", x.shape());
  }
  return slides;
}

/// How many elements each window counts: a number, unless they differ.
Tensor counted(const Slides& slides, bool count_include_pad) {
  Tensor count = 1;
  int trailing = static_cast<int>(slides.size());
  for (const Slide& slide : slides) {
    const std::int64_t margin = count_include_pad ? slide.before : 0;
    const Tensor start = numbered(slide.count, --trailing) * slide.stride - slide.before;
    const bool is_cut = std::max(slide.before, slide.after()) > margin;
    count = count * (is_cut ? minimum(start + slide.taps, slide.size + margin) - maximum(start, -margin) : slide.taps);
  }
  return count;
}

/// The windows of adaptive pooling. Where they are uneven, gathering lays them side by side at the widest one's width.
class Bins {
 public:
  Bins(const Tensor& x, const Dims& output_size, int rank)
      : sizes_(pooled_sizes(x, rank)), wanted_(per_axis("output_size", output_size, rank, -1)) {
    for (int i = 0; i < rank; ++i) {
      const std::int64_t count = wanted_[i] < 0 ? sizes_[i] : std::max<std::int64_t>(wanted_[i], 1);
      // A bin starts at most count - gcd parts in count after a whole position.
      const std::int64_t width = (sizes_[i] + count - std::gcd(sizes_[i], count) + count - 1) / count;
      slides_.push_back({.size = count * width, .taps = width, .stride = width, .count = count});
    }
  }

  const Slides& slides() const { return slides_; }

  /// A short bin is filled up with `fill`, or without one with its last element.
  Tensor laid_out(Tensor x, const Tensor& fill = {}) const {
    for (int i = 0; i < sizes_.size(); ++i) {
      if (is_even(i)) continue;
      const int trailing = sizes_.size() - 1 - i;
      const int axis = x.ndim() - 1 - trailing;
      const auto [start, end] = bounds(i, 1);
      const Tensor wanted = start + numbered(slides_[i].taps);
      x = slices_at(x, primitive::reshape(minimum(wanted, end - 1), {slides_[i].size}), axis);
      if (!fill.defined()) continue;
      x = where(primitive::reshape(wanted < end, spliced(Dims::filled(trailing, 1), 0, 0, {slides_[i].size})), x, fill);
    }
    return x;
  }

  /// Positions in a plane of `laid_out(x)`, as positions in a plane of `x`.
  Tensor original(const Tensor& positions) const {
    if (each_of(slides_, &Slide::size) == sizes_) return positions;
    const Tensor plane = laid_out(plane_of(sizes_));
    return convert(slices_at(primitive::reshape(plane, {plane.size()}), positions, 0), DType::int64);
  }

  /// How many elements each bin has: a number, unless they differ.
  Tensor counted() const {
    Tensor count = 1;
    for (int i = 0; i < sizes_.size(); ++i) {
      const auto [start, end] = bounds(i, sizes_.size() - 1 - i);
      count = count * (is_even(i) ? slides_[i].taps : end - start);
    }
    return count;
  }

  /// An axis of no bins is pooled as one, which this takes away.
  Tensor trimmed(Tensor result) const {
    for (int i = 0; i < wanted_.size(); ++i) {
      if (wanted_[i] == 0) result = narrowed(result, result.ndim() - wanted_.size() + i, 0, 0);
    }
    return result;
  }

 private:
  bool is_even(int i) const { return slides_[i].size == sizes_[i]; }

  std::array<Tensor, 2> bounds(int i, int trailing) const {
    const std::int64_t count = slides_[i].count;
    const Tensor scaled = numbered(count, trailing) * sizes_[i];
    return {floor_divide(scaled, count), floor_divide(scaled + (sizes_[i] + count - 1), count)};
  }

  Dims sizes_;
  Dims wanted_;
  Slides slides_;
};

WithIndices maxima_with_indices(const Tensor& x, const Slides& slides) {
  const Tensor maxima = window_maxima(x, slides);
  return {maxima, positions_of(maxima, x, slides)};
}

/// `Pool` is `window_maxima` or `maxima_with_indices`.
template <auto Pool>
auto max_pooling(std::string name, int rank) {
  return Composite(std::move(name), [rank](const Tensor& x, const Dims& kernel_size, const Dims& stride,
                                           const Dims& padding, const Dims& dilation, bool ceil_mode) {
    return Pool(x, pools(x, rank, kernel_size, stride, padding, dilation, ceil_mode));
  });
}

auto average_pooling(std::string name, int rank) {
  return Composite(std::move(name),
                   [rank](const Tensor& x, const Dims& kernel_size, const Dims& stride, const Dims& padding,
                          bool ceil_mode, bool count_include_pad, std::optional<std::int64_t> divisor) {
                     const Slides slides = pools(x, rank, kernel_size, stride, padding, {1}, ceil_mode);
                     check(divisor != 0, ErrorKind::value, "divisor_override must not be zero, got 0");
                     return window_means(x, divisor ? *divisor : counted(slides, count_include_pad), slides);
                   });
}

auto adaptive_averages(std::string name, int rank) {
  return Composite(std::move(name), [rank](const Tensor& x, const Dims& output_size) {
    const Bins bins(x, output_size, rank);
    return bins.trimmed(convert(window_means(bins.laid_out(working(x), 0), bins.counted(), bins.slides()), x.dtype()));
  });
}

auto adaptive_maxima(std::string name, int rank) {
  return Composite(std::move(name), [rank](const Tensor& x, const Dims& output_size) {
    const Bins bins(x, output_size, rank);
    return bins.trimmed(window_maxima(bins.laid_out(x), bins.slides()));
  });
}

auto adaptive_maxima_with_indices(std::string name, int rank) {
  return Composite(std::move(name), [rank](const Tensor& x, const Dims& output_size) {
    const Bins bins(x, output_size, rank);
    const auto [maxima, positions] = maxima_with_indices(bins.laid_out(x), bins.slides());
    return WithIndices{bins.trimmed(maxima), bins.trimmed(bins.original(positions))};
  });
}

}  // namespace

Tensor max_pool1d(const Tensor& x, const Dims& kernel_size, const Dims& stride, const Dims& padding,
                  const Dims& dilation, bool ceil_mode, Out out) {
  static const auto op = max_pooling<window_maxima>("max_pool1d", 1);
  return op(x, kernel_size, stride, padding, dilation, ceil_mode, out);
}

Tensor max_pool2d(const Tensor& x, const Dims& kernel_size, const Dims& stride, const Dims& padding,
                  const Dims& dilation, bool ceil_mode, Out out) {
  static const auto op = max_pooling<window_maxima>("max_pool2d", 2);
  return op(x, kernel_size, stride, padding, dilation, ceil_mode, out);
}

Tensor max_pool3d(const Tensor& x, const Dims& kernel_size, const Dims& stride, const Dims& padding,
                  const Dims& dilation, bool ceil_mode, Out out) {
  static const auto op = max_pooling<window_maxima>("max_pool3d", 3);
  return op(x, kernel_size, stride, padding, dilation, ceil_mode, out);
}

WithIndices max_pool1d_with_indices(const Tensor& x, const Dims& kernel_size, const Dims& stride, const Dims& padding,
                                    const Dims& dilation, bool ceil_mode) {
  static const auto op = max_pooling<maxima_with_indices>("max_pool1d_with_indices", 1);
  return op(x, kernel_size, stride, padding, dilation, ceil_mode);
}

WithIndices max_pool2d_with_indices(const Tensor& x, const Dims& kernel_size, const Dims& stride, const Dims& padding,
                                    const Dims& dilation, bool ceil_mode) {
  static const auto op = max_pooling<maxima_with_indices>("max_pool2d_with_indices", 2);
  return op(x, kernel_size, stride, padding, dilation, ceil_mode);
}

WithIndices max_pool3d_with_indices(const Tensor& x, const Dims& kernel_size, const Dims& stride, const Dims& padding,
                                    const Dims& dilation, bool ceil_mode) {
  static const auto op = max_pooling<maxima_with_indices>("max_pool3d_with_indices", 3);
  return op(x, kernel_size, stride, padding, dilation, ceil_mode);
}

Tensor avg_pool1d(const Tensor& x, const Dims& kernel_size, const Dims& stride, const Dims& padding, bool ceil_mode,
                  bool count_include_pad, std::optional<std::int64_t> divisor_override, Out out) {
  static const auto op = average_pooling("avg_pool1d", 1);
  return op(x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, out);
}

Tensor avg_pool2d(const Tensor& x, const Dims& kernel_size, const Dims& stride, const Dims& padding, bool ceil_mode,
                  bool count_include_pad, std::optional<std::int64_t> divisor_override, Out out) {
  static const auto op = average_pooling("avg_pool2d", 2);
  return op(x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, out);
}

Tensor avg_pool3d(const Tensor& x, const Dims& kernel_size, const Dims& stride, const Dims& padding, bool ceil_mode,
                  bool count_include_pad, std::optional<std::int64_t> divisor_override, Out out) {
  static const auto op = average_pooling("avg_pool3d", 3);
  return op(x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, out);
}

Tensor adaptive_avg_pool1d(const Tensor& x, const Dims& output_size, Out out) {
  static const auto op = adaptive_averages("adaptive_avg_pool1d", 1);
  return op(x, output_size, out);
}

Tensor adaptive_avg_pool2d(const Tensor& x, const Dims& output_size, Out out) {
  static const auto op = adaptive_averages("adaptive_avg_pool2d", 2);
  return op(x, output_size, out);
}

Tensor adaptive_avg_pool3d(const Tensor& x, const Dims& output_size, Out out) {
  static const auto op = adaptive_averages("adaptive_avg_pool3d", 3);
  return op(x, output_size, out);
}

Tensor adaptive_max_pool1d(const Tensor& x, const Dims& output_size, Out out) {
  static const auto op = adaptive_maxima("adaptive_max_pool1d", 1);
  return op(x, output_size, out);
}

Tensor adaptive_max_pool2d(const Tensor& x, const Dims& output_size, Out out) {
  static const auto op = adaptive_maxima("adaptive_max_pool2d", 2);
  return op(x, output_size, out);
}

Tensor adaptive_max_pool3d(const Tensor& x, const Dims& output_size, Out out) {
  static const auto op = adaptive_maxima("adaptive_max_pool3d", 3);
  return op(x, output_size, out);
}

WithIndices adaptive_max_pool1d_with_indices(const Tensor& x, const Dims& output_size) {
  static const auto op = adaptive_maxima_with_indices("adaptive_max_pool1d_with_indices", 1);
  return op(x, output_size);
}

WithIndices adaptive_max_pool2d_with_indices(const Tensor& x, const Dims& output_size) {
  static const auto op = adaptive_maxima_with_indices("adaptive_max_pool2d_with_indices", 2);
  return op(x, output_size);
}

WithIndices adaptive_max_pool3d_with_indices(const Tensor& x, const Dims& output_size) {
  static const auto op = adaptive_maxima_with_indices("adaptive_max_pool3d_with_indices", 3);
  return op(x, output_size);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  sample("max_pool1d", an_image<1>, extremum, {{"kernel_size", 3}, {"stride", 1}, {"padding", 2}, {"dilation", 2}});
  sample("max_pool2d", an_image<2>, extremum, {{"kernel_size", 3}, {"stride", 2}, {"padding", 1}, {"ceil_mode", true}});
  sample("max_pool3d", an_image<3>, extremum, {{"kernel_size", 2}, {"ceil_mode", true}});
  sample("max_pool1d_with_indices", an_image<1>, exact, {{"kernel_size", 30}, {"stride", 7}, {"padding", 15}})
      .result(1);
  sample("max_pool2d_with_indices", an_image<2>, exact, {{"kernel_size", 3}, {"stride", 2}, {"padding", 1}}).result(1);
  sample("max_pool3d_with_indices", an_image<3>, exact, {{"kernel_size", 2}, {"padding", 1}}).result(1);
  sample("avg_pool1d", an_image<1>, summed, {{"kernel_size", 30}, {"stride", 7}, {"padding", 15}});
  sample("avg_pool2d", an_image<2>, summed,
         {{"kernel_size", 3}, {"stride", 2}, {"padding", 1}, {"ceil_mode", true}, {"count_include_pad", false}});
  sample("avg_pool3d", an_image<3>, summed, {{"kernel_size", 2}, {"padding", 1}, {"divisor_override", 3}});
  sample("adaptive_avg_pool1d", an_image<1>, summed, {{"output_size", 5}});
  sample("adaptive_avg_pool2d", an_image<2>, summed, {{"output_size", 1}});
  sample("adaptive_avg_pool3d", an_image<3>, summed, {{"output_size", {2, -1, 3}}});
  sample("adaptive_max_pool1d", an_image<1>, extremum, {{"output_size", 1}});
  sample("adaptive_max_pool2d", an_image<2>, extremum, {{"output_size", {2, 5}}});
  sample("adaptive_max_pool3d", an_image<3>, extremum, {{"output_size", {2, 1, -1}}});
  sample("adaptive_max_pool1d_with_indices", an_image<1>, exact, {{"output_size", 5}}).result(1);
  sample("adaptive_max_pool2d_with_indices", an_image<2>, exact, {{"output_size", {2, 5}}}).result(1);
  sample("adaptive_max_pool3d_with_indices", an_image<3>, exact, {{"output_size", 1}}).result(1);
});

}  // namespace onefold::sampling
