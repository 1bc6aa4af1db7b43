#pragma once

#include "onefold/tensor.h"

namespace onefold::ops {

/// The running products along `axis`, in `widened(x)`, or for integers in the dtype of `x`. A product is right whenever
/// it fits, whatever came before it. If `groups` is given, they start again wherever that changes; it has the shape of
/// `x`, and is sorted along the axis.
Tensor running_products(const Tensor& x, int axis, const Tensor& groups = {});

}  // namespace onefold::ops
