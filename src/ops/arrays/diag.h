#pragma once

#include <cstdint>

#include "onefold/tensor.h"

namespace onefold::ops {

/// Whether a matrix of this shape is best filled first, and given its diagonal afterwards. Choosing each element takes
/// twice as long, but is one kernel, which can fuse with others where the call is traced.
bool suits_filling(std::int64_t rows, std::int64_t columns);

/// A matrix of `background`, with `values` on diagonal `offset`. They are 0-D, or as long as that.
Tensor filled_around(const Tensor& values, const Dims& shape, std::int64_t offset, const Tensor& background);

}  // namespace onefold::ops
