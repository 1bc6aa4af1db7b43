// The usual views, built in place. Going through `dispatch` copies their shapes so often that it takes twice as long.
//
// Each gives an undefined tensor for all that it leaves to `dispatch`: a recorded call, a copy or an error.
#pragma once

#include "onefold/tensor.h"

namespace onefold {

/// The same shape and strides, from `offset` elements further on.
Tensor plain_shift(const Tensor& x, std::int64_t offset);
Tensor plain_reshape(const Tensor& x, const Dims& shape);
/// An axis may count from the end only if `wraps`.
Tensor plain_permute(const Tensor& x, const Dims& order, bool wraps = false);

}  // namespace onefold
