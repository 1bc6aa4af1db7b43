// Convolution and its two transposes. Each is linear in both operands, and has the other two as its gradients.
//
// An image is [batch, groups, channels, sizes...], and a kernel is [groups, out channels, channels, taps...].
#pragma once

#include "ops/support/windows.h"

namespace onefold::ops {

Tensor correlate(const Tensor& x, const Tensor& kernel, const Slides& slides);
/// The transpose of `correlate`, in `x`.
Tensor correlate_back(const Tensor& y, const Tensor& kernel, const Slides& slides);

/// [leading..., channels, sizes...] as [leading..., channels * taps, windows]. The `inner` axes that precede the sizes
/// join the windows.
Tensor columns_of(const Tensor& x, const Slides& slides, int inner = 0);

}  // namespace onefold::ops
