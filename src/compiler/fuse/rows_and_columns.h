#pragma once

#include "compiler/capabilities.h"
#include "compiler/ir/step_list.h"

namespace onefold {

/// Where a kernel that reduces the rows of a matrix is followed by one that reduces its columns, makes the first
/// `accumulate` the columns too, while it has the row in the cache. The second is left to combine its chunks of rows.
/// A norm's three gradients then read their inputs once. Returns whether anything changed.
bool fuse_rows_and_columns(StepList& list, const Capabilities& capabilities);

/// `Capabilities::chunks_to_accumulate` for a few threads, whose sums lie in their caches.
std::int64_t chunks_for_threads(std::int64_t rows, std::int64_t columns);

}  // namespace onefold
