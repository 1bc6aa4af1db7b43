#include "onefold/ops/pooling.h"

#include <algorithm>
#include <string>

#include "core/layout.h"
#include "onefold/composite.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/frameworks.h"
#include "ops/networks/pooling_reductions.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

using WithIndices = std::array<Tensor, 2>;

/// The shape of `x`, once it is known to suit pooling.
Dims pooled_shape(const Tensor& x, int rank) {
  admitted(x.dtype(), Domain::numeric);
  check_spatial(x, rank);
  check(!spatial_sizes(x, rank).contains(0), ErrorKind::shape, "the spatial axes must not be empty, got shape ",
        x.shape());
  return x.shape();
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

/// The windows over the last `rank` axes of a tensor of `shape`.
Slides pools(const Dims& shape, int rank, const Dims& kernel_size, const Dims& stride, const Dims& padding,
             const Dims& dilation, bool ceil_mode) {
  const Dims sizes = sizes_of(shape, shape.size() - rank, shape.size());
  Slides slides = sliding(sizes, kernel_size, stride.empty() ? kernel_size : stride, padding, dilation, ceil_mode);
  for (const Slide& slide : slides) {
    check(slide.before <= slide.span() / 2, ErrorKind::value, "padding must be at most half of a window, got ", padding,
          " for kernel_size ", kernel_size, " and dilation ", dilation);
    check(!misses_the_axis(slide), ErrorKind::shape, "each window must hold an element of x, got dilation ", dilation,
          " and padding ", padding, " for shape ", shape);
  }
  return slides;
}

Slides clipped(Slides slides) {
  std::ranges::transform(slides, slides.begin(), without_idle_taps);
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

/// The windows of adaptive pooling.
class Bins {
 public:
  Bins(const Tensor& x, const Dims& output_size, int rank) {
    const Dims shape = pooled_shape(x, rank);
    wanted_ = per_axis("output_size", output_size, rank, -1);
    for (int i = 0; i < rank; ++i) {
      const std::int64_t size = shape[shape.size() - rank + i];
      slides_.push_back(adaptive_slide(size, wanted_[i] < 0 ? size : std::max<std::int64_t>(wanted_[i], 1)));
    }
  }

  const Slides& slides() const { return slides_; }

  /// An axis of no bins is pooled as one, which this takes away.
  Tensor trimmed(Tensor result) const {
    for (int i = 0; i < wanted_.size(); ++i) {
      if (wanted_[i] == 0) result = narrowed(result, result.ndim() - wanted_.size() + i, 0, 0);
    }
    return result;
  }

 private:
  Dims wanted_;
  Slides slides_;
};

WithIndices maxima_with_indices(const Tensor& x, const Slides& slides) {
  return {window_maxima(x, slides), convert(positions_of_maxima(x, slides), DType::int64)};
}

/// `Pool` is `window_maxima` or `maxima_with_indices`.
template <auto Pool>
auto max_pooling(std::string name, int rank) {
  return Composite(std::move(name), [rank](const Tensor& x, const Dims& kernel_size, const Dims& stride,
                                           const Dims& padding, const Dims& dilation, bool ceil_mode) {
    return Pool(x, clipped(pools(pooled_shape(x, rank), rank, kernel_size, stride, padding, dilation, ceil_mode)));
  });
}

auto average_pooling(std::string name, int rank) {
  return Composite(
      std::move(name), [rank](const Tensor& x, const Dims& kernel_size, const Dims& stride, const Dims& padding,
                              bool ceil_mode, bool count_include_pad, std::optional<std::int64_t> divisor) {
        real_floating(x.dtype());
        const Slides slides = pools(pooled_shape(x, rank), rank, kernel_size, stride, padding, {1}, ceil_mode);
        check(divisor != 0, ErrorKind::value, "divisor_override must not be zero, got 0");
        return window_means(x, divisor ? *divisor : counted(slides, count_include_pad), clipped(slides));
      });
}

auto adaptive_averages(std::string name, int rank) {
  return Composite(std::move(name), [rank](const Tensor& x, const Dims& output_size) {
    real_floating(x.dtype());
    const Bins bins(x, output_size, rank);
    return bins.trimmed(window_means(x, adaptive_areas(bins.slides()), bins.slides()));
  });
}

auto adaptive_maxima(std::string name, int rank) {
  return Composite(std::move(name), [rank](const Tensor& x, const Dims& output_size) {
    const Bins bins(x, output_size, rank);
    return bins.trimmed(window_maxima(x, bins.slides()));
  });
}

auto adaptive_maxima_with_indices(std::string name, int rank) {
  return Composite(std::move(name), [rank](const Tensor& x, const Dims& output_size) {
    const Bins bins(x, output_size, rank);
    const auto [maxima, positions] = maxima_with_indices(x, bins.slides());
    return WithIndices{bins.trimmed(maxima), bins.trimmed(positions)};
  });
}

Tensor gradient_from_indices(const Tensor& gradient, const Tensor& indices, const Dims& input_size,
                             const Dims& kernel_size, const Dims& stride, const Dims& padding, const Dims& dilation,
                             bool ceil_mode) {
  const int rank = input_size.size();
  real_floating(gradient.dtype());
  check(indices.dtype() == DType::int64, ErrorKind::dtype, "indices must be int64, got ", indices.dtype());
  check(rank > 0 && rank < gradient.ndim() && std::ranges::min(input_size) > 0, ErrorKind::shape,
        "input_size must have a positive size for each spatial axis, got ", input_size, " for a gradient of shape ",
        gradient.shape());
  const int leading = gradient.ndim() - rank;
  const Dims shape = spliced(gradient.shape(), leading, gradient.ndim(), input_size);
  check_shape(shape);
  const Slides slides = pools(shape, rank, kernel_size, stride, padding, dilation, ceil_mode);
  const Dims pooled = spliced(shape, leading, shape.size(), each_of(slides, &Slide::count));
  check(gradient.shape() == pooled && indices.shape() == pooled, ErrorKind::shape,
        "gradient and indices must have the shape of the forward result, ", pooled, ", got ", gradient.shape(), " and ",
        indices.shape());
  return added_at_maxima(gradient, indices, clipped(slides));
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

Tensor max_pool_gradient(const Tensor& gradient, const Tensor& indices, const Dims& input_size, const Dims& kernel_size,
                         const Dims& stride, const Dims& padding, const Dims& dilation, bool ceil_mode, Out out) {
  static const Composite op("max_pool_gradient", gradient_from_indices);
  return op(gradient, indices, input_size, kernel_size, stride, padding, dilation, ceil_mode, out);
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
  sample("max_pool_gradient", an_image<2>, summed, [](const SampleCall& x) {
    const auto [maxima, indices] = max_pool2d_with_indices(x[0], {3}, {2}, {1});
    return max_pool_gradient(maxima, indices, spatial_sizes(x[0], 2), {3}, {2}, {1}, {1}, false, x.out);
  });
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
