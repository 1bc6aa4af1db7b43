#pragma once

#include "onefold/tensor.h"

namespace onefold::ops {

/// `softmax` along the last axis, but with zeros for a row that is all -inf.
Tensor masked_softmax(const Tensor& x);

}  // namespace onefold::ops
