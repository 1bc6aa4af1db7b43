#pragma once

#include "onefold/primitives.h"

namespace onefold::primitive {

/// The running `reduction` of real numbers. Only sums have a derivative, so any other needs a composite with a rule.
/// Maxima and minima are of floats, int32 or int64.
Tensor scan(const Tensor& x, int axis, Reduction reduction);

}  // namespace onefold::primitive
