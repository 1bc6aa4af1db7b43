#pragma once

#include "onefold/tensor.h"

namespace onefold::ops {

/// The derivative of the determinant by each element of `x`, which is square and not of a half type. Its own
/// derivatives are right at every order and every matrix.
Tensor cofactors(const Tensor& x);

}  // namespace onefold::ops
