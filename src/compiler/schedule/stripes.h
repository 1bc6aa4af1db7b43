#pragma once

#include <span>

#include "compiler/ir/step_list.h"

namespace onefold {

/// Makes a `Loop` of each large product by small weights, with the products and kernels around it, unless there is
/// nothing to gain. Each tile is a *stripe*: some rows, or an item of a batch. The steps then find in the cache what
/// those before them wrote. Sums over the rows leave partial results, which a later kernel adds.
///
/// `facts` covers the inputs and outputs. The caller's may share memory, so writes to them never move ahead of
/// anything.
void group_in_stripes(StepList& list, std::span<const BufferFacts> facts);

}  // namespace onefold
