#pragma once

#include "onefold/tensor.h"

namespace onefold::ops {

/// Which of the descending singular values `s` exceed `rtol` times the largest.
Tensor significant(const Tensor& s, const Tensor& rtol);

/// The inverse of the part of `x` whose singular values are significant. `x` is not of a half type.
Tensor pseudo_inverse(const Tensor& x, const Tensor& rtol);

}  // namespace onefold::ops
