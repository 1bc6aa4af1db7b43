#pragma once

#include "onefold/tensor.h"

namespace onefold::ops {

/// The gradient of `x`, from its reduced factors and those of Q and R. The gradient of a complete Q has more columns
/// than `q`. Either gradient may be undefined. Nothing is of a half type.
Tensor qr_gradient(const Tensor& x, const Tensor& q, const Tensor& r, const Tensor& by_q, const Tensor& by_r);

}  // namespace onefold::ops
