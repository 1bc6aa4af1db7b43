#pragma once

#include "onefold/primitives.h"

namespace onefold::primitive {

/// The running `reduction` of real numbers. Only sums have a derivative, so any other needs a composite with a rule.
Tensor scan(const Tensor& x, int axis, Reduction reduction);

}  // namespace onefold::primitive
