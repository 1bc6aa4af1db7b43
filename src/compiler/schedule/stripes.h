#pragma once

#include <span>

#include "compiler/ir/step_list.h"

namespace onefold {

/// Groups each large product with the products and kernels around it, as `Stripes`, unless there is nothing to gain.
/// A stripe is some rows, or one item of a batch: a convolution then copies one image's windows at a time. Sums over
/// the rows leave partial results, which a later kernel adds.
///
/// `facts` covers the inputs and outputs. The caller's may share memory, so writes to them never move ahead of
/// anything.
void group_in_stripes(StepList& list, std::span<const BufferFacts> facts);

}  // namespace onefold
