#pragma once

#include <string_view>
#include <vector>

#include "compiler/schedule/loop_nest.h"

namespace onefold {

/// The launches that run a kernel on a CPU, in order. They depend on shapes alone, never on the thread count.
struct Schedule {
  /// - "map": no reduction.
  /// - "row": passes over one row at a time, while it is in the cache. The last may accumulate down the columns.
  /// - "column": the inner loop runs along a kept axis, and accumulates into memory.
  /// - "split": long rows are reduced in fixed chunks, which are then combined.
  std::string_view kind;
  std::vector<Launch> launches;
  std::int64_t workspace_bytes = 0;
};

Schedule schedule(const Kernel& kernel, const LaunchOptions& options);

}  // namespace onefold
