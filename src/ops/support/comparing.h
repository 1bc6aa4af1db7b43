#pragma once

#include "onefold/tensor.h"

namespace onefold::ops {

/// `x`, ready to be compared with `other`. A number is rounded as the elements of a half tensor were, so that
/// `other == 0.1` finds them, unless that would make it 0 or infinite.
Tensor comparable(const Tensor& x, const Tensor& other);

}  // namespace onefold::ops
