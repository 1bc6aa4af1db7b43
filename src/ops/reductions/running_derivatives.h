#pragma once

#include "onefold/tensor.h"

namespace onefold::ops {

/// The gradient of `running_products(x, axis, groups)`, in the dtype that `x` and `gradient` share. It and its own
/// derivatives are right whenever they fit. A term with a factor of zero is zero, even beside infinity or NaN.
Tensor running_products_gradient(const Tensor& gradient, const Tensor& x, int axis, const Tensor& groups);

}  // namespace onefold::ops
