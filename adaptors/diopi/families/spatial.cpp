// Convolution, pooling and resizing.

#include "../call.h"
#include "../conventions.h"
#include "onefold/ops/convolution.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/interpolation.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/pooling.h"

namespace onefold::diopi {
namespace {

using D = const Dims&;

constexpr std::array max_pools{max_pool1d, max_pool2d, max_pool3d};
constexpr std::array avg_pools{avg_pool1d, avg_pool2d, avg_pool3d};
constexpr std::array adaptive_max_pools{adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d};
constexpr std::array adaptive_avg_pools{adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d};

Dims spatial_sizes(X x, int rank) {
  check(x.ndim() > rank, ErrorKind::shape, "there must be channels and ", rank, " spatial axes, got shape ", x.shape());
  return Dims({x.shape().end() - rank, x.shape().end()});
}

template <int Rank>
Tensor convolved(X x, X weight, X bias, D stride, D padding, D dilation, Int groups) {
  return (Rank == 2 ? conv2d : conv3d)(x, weight, bias, stride, padding, dilation, groups, {});
}

template <int Rank>
Tensors convolution_gradients(X gradient, X x, X weight, Unused /*bias_shape*/, D stride, D padding, D dilation,
                              Int groups) {
  return pulled_back(gradient, {x, weight, zeros({weight.shape(0)}, weight.dtype())}, [&](const Tensors& in) {
    return convolved<Rank>(in[0], in[1], in[2], stride, padding, dilation, groups);
  });
}

/// The gradient's shape tells the output padding, which some callers leave at 0.
template <int Rank>
Tensors transposed_gradients(X gradient, X x, X weight, Unused /*bias_shape*/, D stride, D padding, D dilation,
                             Unused /*output_padding*/, Int groups) {
  const auto op = Rank == 2 ? conv_transpose2d : conv_transpose3d;
  Dims extra = spatial_sizes(gradient, Rank);
  const Dims least = spatial_sizes(op(x, weight, {}, stride, padding, {0}, groups, dilation, {}), Rank);
  for (int i = 0; i < Rank; ++i) extra[i] -= least[i];
  return pulled_back(gradient, {x, weight, zeros({gradient.shape(-Rank - 1)}, weight.dtype())}, [&](const Tensors& in) {
    return op(in[0], in[1], in[2], stride, padding, extra, groups, dilation, {});
  });
}

/// The elements that max pooling chose.
template <int Rank>
Tensor chosen(X x, X positions) {
  spatial_sizes(x, Rank);
  return reshape(take_along_axis(flatten(x, -Rank), flatten(positions, -Rank)), positions.shape());
}

/// A caller that kept no positions passes none.
template <int Rank>
Tensor chosen_in_windows(X x, D size, D stride, D padding, D dilation, bool ceil_mode, X positions) {
  if (positions.defined()) return chosen<Rank>(x, positions);
  return max_pools[Rank - 1](x, size, stride, padding, dilation, ceil_mode, {});
}

bool is_max(Name mode) {
  check(mode == "max" || mode == "avg", ErrorKind::value, R"(mode must be "max" or "avg", got ")", mode, '"');
  return mode == "max";
}

template <int Rank>
Tensor pooled(X x, Name mode, D size, D stride, D padding, D dilation, bool ceil_mode, bool excludes_padding,
              bool is_adaptive, D output_size) {
  if (is_adaptive) return (is_max(mode) ? adaptive_max_pools : adaptive_avg_pools)[Rank - 1](x, output_size, {});
  if (is_max(mode)) return max_pools[Rank - 1](x, size, stride, padding, dilation, ceil_mode, {});
  return avg_pools[Rank - 1](x, size, stride, padding, ceil_mode, !excludes_padding, std::nullopt, {});
}

template <int Rank>
Tensors pool_gradient(X gradient, X x, Name mode, D size, D stride, D padding, D dilation, bool ceil_mode,
                      bool excludes_padding, bool is_adaptive, X positions) {
  return pulled_back(gradient, {x}, [&](const Tensors& in) {
    if (is_max(mode)) return chosen<Rank>(in[0], positions);
    return pooled<Rank>(in[0], mode, size, stride, padding, dilation, ceil_mode, excludes_padding, is_adaptive,
                        spatial_sizes(gradient, Rank));
  });
}

template <int Rank>
Tensors adaptive_average_gradient(X gradient, X x) {
  return pool_gradient<Rank>(gradient, x, "avg", {}, {}, {}, {}, false, false, true, {});
}

Tensor resized(X x, D size, bool align_corners, Name mode) { return interpolate(x, size, {}, mode, align_corners); }

Tensors resizing_gradient(X gradient, D size, D input_shape, bool align_corners, Name mode) {
  return pulled_back(gradient, {zeros(input_shape, gradient.dtype())},
                     [&](const Tensors& in) { return resized(in[0], size, align_corners, mode); });
}

}  // namespace

#define CONVOLUTION(rank)                                               \
  DIOPI(Convolution##rank##d, 8, convolved<rank>);                      \
  DIOPI(Convolution##rank##dBackward, 11, convolution_gradients<rank>); \
  DIOPI(ConvTranspose##rank##d, 9, conv_transpose##rank##d);            \
  DIOPI(ConvTranspose##rank##dBackward, 12, transposed_gradients<rank>)

#define POOLING(rank)                                                                     \
  DIOPI(MaxPool##rank##d, 7, max_pool##rank##d);                                          \
  DIOPI(MaxPool##rank##dWithIndices, 8, max_pool##rank##d_with_indices);                  \
  DIOPI_BACKWARD(MaxPool##rank##dBackward, 9, chosen_in_windows<rank>);                   \
  DIOPI(AdaptiveMaxPool##rank##d, 3, adaptive_max_pool##rank##d);                         \
  DIOPI(AdaptiveMaxPool##rank##dWithIndices, 4, adaptive_max_pool##rank##d_with_indices); \
  DIOPI_BACKWARD(AdaptiveMaxPool##rank##dBackward, 4, chosen<rank>);                      \
  DIOPI(AdaptiveAvgPool##rank##d, 3, adaptive_avg_pool##rank##d);                         \
  DIOPI(AdaptiveAvgPool##rank##dBackward, 3, adaptive_average_gradient<rank>);            \
  DIOPI(Pool##rank##d, 11, pooled<rank>);                                                 \
  DIOPI(Pool##rank##dBackward, 12, pool_gradient<rank>)

CONVOLUTION(2);
CONVOLUTION(3);
DIOPI(Im2Col, 6, unfold);
DIOPI(Col2Im, 7, fold);

POOLING(1);
POOLING(2);
POOLING(3);
DIOPI(AvgPool1d, 7, avg_pool1d);
DIOPI(AvgPool2d, 8, avg_pool2d);
DIOPI(AvgPool3d, 8, avg_pool3d);
DIOPI_BACKWARD(AvgPool1dBackward, 8, avg_pool1d);
DIOPI_BACKWARD(AvgPool2dBackward, 9, avg_pool2d);
DIOPI_BACKWARD(AvgPool3dBackward, 9, avg_pool3d);

DIOPI(UpsampleNearest, 3, [](X x, D size) { return interpolate(x, size); });
DIOPI(UpsampleNearestBackward, 4,
      [](X gradient, D size, D shape) { return resizing_gradient(gradient, size, shape, false, "nearest"); });
DIOPI(UpsampleLinear, 5, resized);
DIOPI(UpsampleLinearBackward, 6, resizing_gradient);
DIOPI(GridSample, 4, [](X x, X grid, Name mode) { return grid_sample(x, grid, mode); });

}  // namespace onefold::diopi
