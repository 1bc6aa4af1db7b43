#pragma once

#include <vector>

#include "compiler/fuse/fuse.h"

namespace onefold {

/// Where a kernel that reduces the rows of a matrix is followed by one that reduces its columns, makes the first
/// `accumulate` the columns too, while it has the row in the cache. The second is left to combine its chunks of rows.
/// `is_whole[buffer]` says that one store fills the buffer. Returns whether anything changed.
bool fuse_rows_and_columns(StepList& fused, const std::vector<bool>& is_whole, const Capabilities& capabilities);

/// `Capabilities::chunks_to_accumulate` for a few threads, whose sums lie in their caches.
std::int64_t chunks_for_threads(std::int64_t rows, std::int64_t columns);

}  // namespace onefold
