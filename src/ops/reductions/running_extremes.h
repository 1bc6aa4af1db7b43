#pragma once

#include "onefold/primitives.h"

namespace onefold::ops {

/// The running maxima or minima of real numbers along `axis`.
Tensor running_extremes(const Tensor& x, int axis, Reduction which);

/// The logarithms of the running sums of exp(x), for float32 or float64.
Tensor running_logsumexp(const Tensor& x, int axis);

}  // namespace onefold::ops
