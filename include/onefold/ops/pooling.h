#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "onefold/tensor.h"

namespace onefold {

// `x` is real floating-point, and [batch, channels, spatial...] or without the batch axis. A size, a stride, a padding
// or a dilation has one value for all the spatial axes, or one for each. An empty `stride` is `kernel_size`. `padding`
// is at most half of a window. With `ceil_mode`, a last window may pass the end if it starts before the padding there.

/// The largest element of each window. NaN propagates. Unlike in `max`, ties do not share the gradient: it all goes to
/// the first largest element, or the first NaN, in row-major order.
Tensor max_pool1d(const Tensor& x, const Dims& kernel_size, const Dims& stride = {}, const Dims& padding = {0},
                  const Dims& dilation = {1}, bool ceil_mode = false, Out out = {});
Tensor max_pool2d(const Tensor& x, const Dims& kernel_size, const Dims& stride = {}, const Dims& padding = {0},
                  const Dims& dilation = {1}, bool ceil_mode = false, Out out = {});
Tensor max_pool3d(const Tensor& x, const Dims& kernel_size, const Dims& stride = {}, const Dims& padding = {0},
                  const Dims& dilation = {1}, bool ceil_mode = false, Out out = {});

/// The maxima, and the int64 position of each among the spatial axes of `x`, counted in row-major order.
std::array<Tensor, 2> max_pool1d_with_indices(const Tensor& x, const Dims& kernel_size, const Dims& stride = {},
                                              const Dims& padding = {0}, const Dims& dilation = {1},
                                              bool ceil_mode = false);
std::array<Tensor, 2> max_pool2d_with_indices(const Tensor& x, const Dims& kernel_size, const Dims& stride = {},
                                              const Dims& padding = {0}, const Dims& dilation = {1},
                                              bool ceil_mode = false);
std::array<Tensor, 2> max_pool3d_with_indices(const Tensor& x, const Dims& kernel_size, const Dims& stride = {},
                                              const Dims& padding = {0}, const Dims& dilation = {1},
                                              bool ceil_mode = false);

/// The mean of each window. The padding counts as zeros if `count_include_pad`, and what `ceil_mode` adds never counts.
/// `divisor_override`, which must not be 0, takes the place of the count.
Tensor avg_pool1d(const Tensor& x, const Dims& kernel_size, const Dims& stride = {}, const Dims& padding = {0},
                  bool ceil_mode = false, bool count_include_pad = true,
                  std::optional<std::int64_t> divisor_override = std::nullopt, Out out = {});
Tensor avg_pool2d(const Tensor& x, const Dims& kernel_size, const Dims& stride = {}, const Dims& padding = {0},
                  bool ceil_mode = false, bool count_include_pad = true,
                  std::optional<std::int64_t> divisor_override = std::nullopt, Out out = {});
Tensor avg_pool3d(const Tensor& x, const Dims& kernel_size, const Dims& stride = {}, const Dims& padding = {0},
                  bool ceil_mode = false, bool count_include_pad = true,
                  std::optional<std::int64_t> divisor_override = std::nullopt, Out out = {});

// Adaptive pooling gives `output_size`, in which -1 keeps a size. Of n windows on an axis, window i runs from
// floor(i * size / n) up to ceil((i + 1) * size / n).

Tensor adaptive_avg_pool1d(const Tensor& x, const Dims& output_size, Out out = {});
Tensor adaptive_avg_pool2d(const Tensor& x, const Dims& output_size, Out out = {});
Tensor adaptive_avg_pool3d(const Tensor& x, const Dims& output_size, Out out = {});

Tensor adaptive_max_pool1d(const Tensor& x, const Dims& output_size, Out out = {});
Tensor adaptive_max_pool2d(const Tensor& x, const Dims& output_size, Out out = {});
Tensor adaptive_max_pool3d(const Tensor& x, const Dims& output_size, Out out = {});

std::array<Tensor, 2> adaptive_max_pool1d_with_indices(const Tensor& x, const Dims& output_size);
std::array<Tensor, 2> adaptive_max_pool2d_with_indices(const Tensor& x, const Dims& output_size);
std::array<Tensor, 2> adaptive_max_pool3d_with_indices(const Tensor& x, const Dims& output_size);

}  // namespace onefold
