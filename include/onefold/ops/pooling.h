// Pooling
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "onefold/tensor.h"

// `x` is [batch, channels, spatial...], or lacks the batch axis. It is real floating-point, or for maxima also integer.
namespace onefold {

// A size, a stride, a padding or a dilation has one value for all the spatial axes, or one for each. `stride` is
// `kernel_size` by default, and `padding` is at most half of a window. With `ceil_mode`, a last window may pass the end
// of an axis if it starts before the padding there.

/// The largest element of each window. NaN propagates. Unlike in `max`, ties do not share the gradient: it all goes to
/// the first largest element, or the first NaN, in row-major order.
Tensor max_pool1d(const Tensor& x, const Dims& kernel_size, const Dims& stride = {}, const Dims& padding = {0},
                  const Dims& dilation = {1}, bool ceil_mode = false, Out out = {});
Tensor max_pool2d(const Tensor& x, const Dims& kernel_size, const Dims& stride = {}, const Dims& padding = {0},
                  const Dims& dilation = {1}, bool ceil_mode = false, Out out = {});
Tensor max_pool3d(const Tensor& x, const Dims& kernel_size, const Dims& stride = {}, const Dims& padding = {0},
                  const Dims& dilation = {1}, bool ceil_mode = false, Out out = {});

/// The maxima that max pooling gives, and the int64 position of each among the spatial axes of `x`, counted in
/// row-major order.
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

// `output_size` has one value for all the spatial axes, or one for each. A size of -1, or None in Python, keeps that of
// `x`. Of n windows on an axis, window i runs from floor(i * size / n) up to ceil((i + 1) * size / n).

/// The mean of each window.
Tensor adaptive_avg_pool1d(const Tensor& x, /*sizes*/ const Dims& output_size, Out out = {});
Tensor adaptive_avg_pool2d(const Tensor& x, /*sizes*/ const Dims& output_size, Out out = {});
Tensor adaptive_avg_pool3d(const Tensor& x, /*sizes*/ const Dims& output_size, Out out = {});

/// The largest element of each window, with NaN and ties as in `max_pool2d`.
Tensor adaptive_max_pool1d(const Tensor& x, /*sizes*/ const Dims& output_size, Out out = {});
Tensor adaptive_max_pool2d(const Tensor& x, /*sizes*/ const Dims& output_size, Out out = {});
Tensor adaptive_max_pool3d(const Tensor& x, /*sizes*/ const Dims& output_size, Out out = {});

/// The largest element of each window, and its int64 position among the spatial axes of `x`, in row-major order.
std::array<Tensor, 2> adaptive_max_pool1d_with_indices(const Tensor& x, /*sizes*/ const Dims& output_size);
std::array<Tensor, 2> adaptive_max_pool2d_with_indices(const Tensor& x, /*sizes*/ const Dims& output_size);
std::array<Tensor, 2> adaptive_max_pool3d_with_indices(const Tensor& x, /*sizes*/ const Dims& output_size);

}  // namespace onefold
