// Convolution
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "onefold/tensor.h"

namespace onefold {

// An image is [batch, channels, spatial...], or has no batch axis. The operands must promote to a real floating-point
// dtype. A stride, a padding, a dilation or a size has one value for all the spatial axes, or one for each.

/// Widths, "valid" or "same".
struct ConvPadding {
  ConvPadding(const Dims& widths) : widths(widths) {}
  ConvPadding(std::initializer_list<std::int64_t> widths) : widths(widths) {}
  ConvPadding(std::string_view name);
  ConvPadding(const char* name) : ConvPadding(std::string_view(name)) {}

  Dims widths{0};
  bool same = false;
};

/// The cross-correlation of `x` with `weight` [out channels, channels / groups, kernel...], plus the optional `bias`
/// [out channels]. Each of `groups` runs of output channels sees only its own run of the channels of `x`.
///
/// `padding` is the number of zeros at each end, "valid" for none, or "same" to keep the sizes at a stride of 1. An odd
/// total has its extra zero at the end.
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const Dims& stride = {1},
              const ConvPadding& padding = {0}, const Dims& dilation = {1}, std::int64_t groups = 1, Out out = {});
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const Dims& stride = {1},
              const ConvPadding& padding = {0}, const Dims& dilation = {1}, std::int64_t groups = 1, Out out = {});
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const Dims& stride = {1},
              const ConvPadding& padding = {0}, const Dims& dilation = {1}, std::int64_t groups = 1, Out out = {});

/// The transpose of the convolution with `weight` [channels, out channels / groups, kernel...], plus the optional
/// `bias`. A size becomes (size - 1) * stride + (kernel - 1) * dilation + 1 - 2 * padding + output_padding, where
/// `output_padding` is less than the stride or the dilation.
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const Dims& stride = {1},
                        const Dims& padding = {0}, const Dims& output_padding = {0}, std::int64_t groups = 1,
                        const Dims& dilation = {1}, Out out = {});
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const Dims& stride = {1},
                        const Dims& padding = {0}, const Dims& output_padding = {0}, std::int64_t groups = 1,
                        const Dims& dilation = {1}, Out out = {});
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const Dims& stride = {1},
                        const Dims& padding = {0}, const Dims& output_padding = {0}, std::int64_t groups = 1,
                        const Dims& dilation = {1}, Out out = {});

/// The windows that `conv2d` sees in the image `x`, as columns: [batch, channels * taps, windows], with taps and
/// windows in row-major order.
Tensor unfold(const Tensor& x, const Dims& kernel_size, const Dims& dilation = {1}, const Dims& padding = {0},
              const Dims& stride = {1}, Out out = {});
/// The transpose of `unfold`: adds the columns up in an image of `output_size`.
Tensor fold(const Tensor& x, const Dims& output_size, const Dims& kernel_size, const Dims& dilation = {1},
            const Dims& padding = {0}, const Dims& stride = {1}, Out out = {});

}  // namespace onefold
