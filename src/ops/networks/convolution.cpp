#include "onefold/ops/convolution.h"

#include <algorithm>
#include <limits>
#include <string>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "ops/networks/correlation.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"
#include "ops/support/windows.h"

namespace onefold {

using namespace ops;

namespace {

/// The operands of a public operator, checked and split into groups.
class Layer {
 public:
  Layer(const Tensor& x, const Tensor& weight, const Tensor& bias, std::int64_t groups, int rank, bool is_transposed)
      : dtype_(real_floating(promoted(bias.defined() ? Tensors{x, weight, bias} : Tensors{x, weight}))), bias_(bias) {
    check_spatial(x, rank);
    check(weight.ndim() == rank + 2, ErrorKind::shape, "weight must have ", rank + 2, " axes, got shape ",
          weight.shape());
    check(groups > 0 && weight.shape(0) % groups == 0, ErrorKind::value,
          "groups must be positive and divide the first axis of weight, got ", groups, " for shape ", weight.shape());
    const Dims halves{groups, weight.shape(0) / groups};
    kernel = primitive::reshape(computed(weight), spliced(weight.shape(), 0, 1, halves));
    const int channel_axis = x.ndim() - rank - 1;
    const std::int64_t channels = kernel.shape(is_transposed ? 1 : 2);
    check(x.shape(channel_axis) == groups * channels, ErrorKind::shape, "x must have ", groups * channels,
          " channels for weight of shape ", weight.shape(), " and groups ", groups, ", got shape ", x.shape());
    leading_ = sizes_of(x.shape(), 0, channel_axis);
    image = primitive::reshape(computed(x),
                               spliced(x.shape(), 0, channel_axis + 1, {leading_.product(), groups, channels}));
    leading_.push_back(groups * kernel.shape(is_transposed ? 2 : 1));
    if (!bias.defined()) return;
    check(bias.shape() == Dims{leading_.back()}, ErrorKind::shape, "bias must have shape [", leading_.back(),
          "], got shape ", bias.shape());
  }

  /// The result, from an image.
  Tensor finished(const Tensor& y) const {
    const Tensor merged = primitive::reshape(y, spliced(y.shape(), 0, 3, leading_));
    return convert(bias_.defined() ? add(merged, computed(bias_), leading_.size() - 1) : merged, dtype_);
  }

  Tensor image;
  Tensor kernel;

 private:
  Tensor computed(const Tensor& operand) const { return working(convert(operand, dtype_)); }

  DType dtype_;
  Tensor bias_;
  Dims leading_;  ///< The axes of the result that precede the spatial ones.
};

Slides keeping_sizes(const Dims& sizes, const Dims& taps, const Dims& stride, const Dims& dilation) {
  const int rank = sizes.size();
  check(per_axis("stride", stride, rank, 1) == Dims::filled(rank, 1), ErrorKind::value,
        "padding 'same' needs a stride of 1, got ", stride);
  const Dims all_taps = per_axis("kernel_size", taps, rank, 1);
  const Dims dilations = per_axis("dilation", dilation, rank, 1);
  Slides slides;
  for (int i = 0; i < rank; ++i) {
    check(sizes[i] > 0, ErrorKind::shape, "the spatial axes must not be empty, got sizes ", sizes);
    slides.push_back({sizes[i], all_taps[i], 1, dilations[i], (all_taps[i] - 1) * dilations[i] / 2, sizes[i]});
  }
  return slides;
}

/// The windows of the convolution that gives `counts`.
Slides slides_for_counts(const Dims& counts, const Dims& taps, const Dims& stride, const Dims& padding,
                         const Dims& output_padding, const Dims& dilation) {
  const int rank = counts.size();
  const Dims all_taps = per_axis("kernel_size", taps, rank, 1);
  const Dims strides = per_axis("stride", stride, rank, 1);
  const Dims paddings = per_axis("padding", padding, rank, 0);
  const Dims extras = per_axis("output_padding", output_padding, rank, 0);
  const Dims dilations = per_axis("dilation", dilation, rank, 1);
  Slides slides;
  for (int i = 0; i < rank; ++i) {
    check(extras[i] < std::max(strides[i], dilations[i]), ErrorKind::value,
          "output_padding must be less than the stride or the dilation, got ", extras, " for stride ", strides,
          " and dilation ", dilations);
    Slide slide{0, all_taps[i], strides[i], dilations[i], paddings[i], counts[i]};
    check(slide.count > 0 && slide.count < std::numeric_limits<std::int64_t>::max() / 4 / slide.stride,
          ErrorKind::shape, "the spatial axes must be neither empty nor too long, got sizes ", counts, " for stride ",
          strides);
    slide.size = slide.after() - slide.before + extras[i];
    check(slide.size > 0, ErrorKind::shape, "the padding must leave a result, got ", paddings, " for sizes ", counts,
          " and kernel_size ", all_taps);
    slides.push_back(slide);
  }
  return slides;
}

auto convolution(std::string name, int rank) {
  return Composite(
      std::move(name), [rank](const Tensor& x, const Tensor& weight, const Tensor& bias, const Dims& stride,
                              const Dims& padding, bool same, const Dims& dilation, std::int64_t groups) {
        const Layer layer(x, weight, bias, groups, rank, false);
        const Dims sizes = spatial_sizes(x, rank);
        const Dims taps = spatial_sizes(weight, rank);
        const Slides slides =
            same ? keeping_sizes(sizes, taps, stride, dilation) : sliding(sizes, taps, stride, padding, dilation);
        return layer.finished(correlate(layer.image, layer.kernel, slides));
      });
}

auto transposed_convolution(std::string name, int rank) {
  return Composite(std::move(name),
                   [rank](const Tensor& x, const Tensor& weight, const Tensor& bias, const Dims& stride,
                          const Dims& padding, const Dims& output_padding, std::int64_t groups, const Dims& dilation) {
                     const Layer layer(x, weight, bias, groups, rank, true);
                     const Slides slides = slides_for_counts(spatial_sizes(x, rank), spatial_sizes(weight, rank),
                                                             stride, padding, output_padding, dilation);
                     return layer.finished(correlate_back(layer.image, layer.kernel, slides));
                   });
}

Tensor unfolded(const Tensor& x, const Dims& kernel_size, const Dims& dilation, const Dims& padding,
                const Dims& stride) {
  real_floating(x.dtype());
  check_spatial(x, 2);
  return columns_of(x, sliding(spatial_sizes(x, 2), kernel_size, stride, padding, dilation));
}

/// Whether `sum_of_planes` suits: each plane of taps is nearly the whole image, and there are few of them.
bool has_dense_planes(const Slides& slides) {
  constexpr std::int64_t most_taps = 7;
  return std::ranges::all_of(slides, [](const Slide& slide) {
    return slide.stride == 1 && slide.taps <= most_taps && slide.size > 0 && 4 * (slide.span() - 1) <= slide.count;
  });
}

/// The image, from [..., taps * windows]: each tap's plane is shifted to its place. A shifted plane reaches into its
/// neighbours, and those elements are masked, which saves a padded copy.
Tensor sum_of_planes(const Tensor& planes, const Slides& slides) {
  const Slide& down = slides[0];
  const Slide& across = slides[1];
  const int axis = planes.ndim() - 1;
  const auto is_inside = [](const Slide& slide, std::int64_t shift) {
    const Tensor window = primitive::iota(slide.size, counting_dtype(slide.size + slide.count)) + shift;
    return (window >= 0) & (window < slide.count);
  };
  Tensor total;
  for (std::int64_t tap = 0; tap < down.taps * across.taps; ++tap) {
    const std::int64_t row = down.before - tap / across.taps * down.dilation;
    const std::int64_t column = across.before - tap % across.taps * across.dilation;
    const Tensor run = narrowed(planes, axis, (tap * down.count + row) * across.count + column,
                                (down.size - 1) * across.count + across.size);
    const Tensor term = where(expand_dims(is_inside(down, row), 1) & is_inside(across, column),
                              primitive::window(run, axis, across.size, across.count), 0);
    total = total.defined() ? total + term : term;
  }
  return total;
}

Tensor folded(const Tensor& x, const Dims& output_size, const Dims& kernel_size, const Dims& dilation,
              const Dims& padding, const Dims& stride) {
  const DType dtype = real_floating(x.dtype());
  check_spatial(x, 1);
  const Dims sizes = per_axis("output_size", output_size, 2, 0);
  const Slides slides = sliding(sizes, kernel_size, stride, padding, dilation);
  const std::int64_t taps = each_of(slides, &Slide::taps).product();
  const Dims counts = each_of(slides, &Slide::count);
  check(x.shape(-2) % taps == 0 && x.shape(-1) % counts[0] == 0 && x.shape(-1) / counts[0] == counts[1],
        ErrorKind::shape, "x must have a multiple of ", taps, " rows, and a column for each of ", counts,
        " windows, got shape ", x.shape());
  const Dims shape = spliced(x.shape(), x.ndim() - 2, x.ndim(), {x.shape(-2) / taps, sizes[0], sizes[1]});
  if (has_dense_planes(slides)) {
    const Dims planes = spliced(shape, shape.size() - 2, shape.size(), {taps * x.shape(-1)});
    return convert(sum_of_planes(reshape(working(x), planes), slides), dtype);
  }
  return convert(transposed([&](const Tensor& image) { return columns_of(image, slides); }, shape, working(x)), dtype);
}

}  // namespace

ConvPadding::ConvPadding(std::string_view name) : same(name == "same") {
  check(same || name == "valid", ErrorKind::value, "padding must be integers, 'valid' or 'same', got '", name, "'");
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Dims& stride, const ConvPadding& padding,
              const Dims& dilation, std::int64_t groups, Out out) {
  static const auto op = convolution("conv1d", 1);
  return op(x, weight, bias, stride, padding.widths, padding.same, dilation, groups, out);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Dims& stride, const ConvPadding& padding,
              const Dims& dilation, std::int64_t groups, Out out) {
  static const auto op = convolution("conv2d", 2);
  return op(x, weight, bias, stride, padding.widths, padding.same, dilation, groups, out);
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Dims& stride, const ConvPadding& padding,
              const Dims& dilation, std::int64_t groups, Out out) {
  static const auto op = convolution("conv3d", 3);
  return op(x, weight, bias, stride, padding.widths, padding.same, dilation, groups, out);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Dims& stride,
                        const Dims& padding, const Dims& output_padding, std::int64_t groups, const Dims& dilation,
                        Out out) {
  static const auto op = transposed_convolution("conv_transpose1d", 1);
  return op(x, weight, bias, stride, padding, output_padding, groups, dilation, out);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Dims& stride,
                        const Dims& padding, const Dims& output_padding, std::int64_t groups, const Dims& dilation,
                        Out out) {
  static const auto op = transposed_convolution("conv_transpose2d", 2);
  return op(x, weight, bias, stride, padding, output_padding, groups, dilation, out);
}

Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Dims& stride,
                        const Dims& padding, const Dims& output_padding, std::int64_t groups, const Dims& dilation,
                        Out out) {
  static const auto op = transposed_convolution("conv_transpose3d", 3);
  return op(x, weight, bias, stride, padding, output_padding, groups, dilation, out);
}

Tensor unfold(const Tensor& x, const Dims& kernel_size, const Dims& dilation, const Dims& padding, const Dims& stride,
              Out out) {
  static const Composite op("unfold", unfolded);
  return op(x, kernel_size, dilation, padding, stride, out);
}

Tensor fold(const Tensor& x, const Dims& output_size, const Dims& kernel_size, const Dims& dilation,
            const Dims& padding, const Dims& stride, Out out) {
  static const Composite op("fold", folded,
                            [](const Tensor& gradient, const Tensor&, const Tensor&, const Dims&,
                               const Dims& kernel_size, const Dims& dilation, const Dims& padding, const Dims& stride) {
                              return Tensors{unfold(gradient, kernel_size, dilation, padding, stride)};
                            });
  return op(x, output_size, kernel_size, dilation, padding, stride, out);
}

}  // namespace onefold

namespace onefold::sampling {

/// An image, a weight and a bias.
static Operands layer(const Dims& s, const Dims& weight, std::int64_t out_channels) {
  return {{image(s, weight.size() - 2)}, {weight}, {{out_channels}}};
}

static Operands dense_1d(const Dims& s) { return layer(s, {5, 2, 3}, 5); }
static Operands dense_2d(const Dims& s) { return layer(s, {3, 2, 3, 2}, 3); }
static Operands depthwise_2d(const Dims& s) { return layer(s, {2, 1, 3, 3}, 2); }
static Operands grouped_3d(const Dims& s) { return layer(s, {4, 1, 2, 2, 3}, 4); }
static Operands transposed_1d(const Dims& s) { return layer(s, {2, 3, 3}, 3); }
static Operands transposed_2d(const Dims& s) { return layer(s, {2, 2, 3, 3}, 2); }
static Operands transposed_3d(const Dims& s) { return layer(s, {2, 1, 1, 2, 2}, 2); }
static Operands columns(const Dims& s) { return {{{image(s, 1)[0], 12, 2 * last(s)}}}; }

static const StatedSamples stated([](Sampler& sample) {
  sample("conv1d", dense_1d, summed, {{"stride", 2}, {"padding", 2}, {"dilation", 2}});
  sample("conv2d:dense", dense_2d, summed, {{"padding", "same"}});
  sample("conv2d:depthwise", depthwise_2d, summed, {{"stride", {1, 2}}, {"padding", 1}, {"groups", 2}});
  sample("conv3d", grouped_3d, summed, {{"stride", {2, 1, 1}}, {"padding", 1}, {"groups", 2}});
  sample("conv_transpose1d", transposed_1d, summed, {{"padding", 1}, {"dilation", 2}});
  sample("conv_transpose2d", transposed_2d, summed, {{"stride", 2}, {"padding", 1}, {"output_padding", 1}});
  sample("conv_transpose3d", transposed_3d, summed, {{"stride", {1, 1, 2}}, {"groups", 2}});
  sample("unfold", an_image<2>, exact, {{"kernel_size", {2, 3}}, {"padding", 1}, {"stride", 2}});
  sample("fold", columns, summed, [](const SampleCall& x) {
    return fold(x[0], {3, last(x.shape)}, {2, 3}, {1}, {0, 1}, {1}, x.out);
  });
});

}  // namespace onefold::sampling
