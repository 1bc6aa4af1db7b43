// Sorting
#pragma once

#include <cstdint>

#include "onefold/tensor.h"

namespace onefold {

// NaN counts as the largest value, and 0 equals -0. Equal elements keep their order, in both directions. A 0-D tensor
// accepts axis 0 and -1.

/// The int64 positions that sort `x` along `axis`. The sort is stable whatever `stable` says.
Tensor argsort(const Tensor& x, std::int64_t axis = -1, /*keywords*/ bool descending = false, bool stable = true,
               Out out = {});
/// `x` in order along `axis`. The sort is stable whatever `stable` says.
Tensor sort(const Tensor& x, std::int64_t axis = -1, /*keywords*/ bool descending = false, bool stable = true,
            Out out = {});

struct TopK {
  Tensor values;
  Tensor indices;  ///< int64.
};

/// (values, indices): the `k` largest elements along `axis`, or the smallest, and their int64 positions. They are in
/// order whatever `sorted` says.
TopK topk(const Tensor& x, std::int64_t k, std::int64_t axis = -1, bool largest = true, bool sorted = true);

}  // namespace onefold
