#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "compiler/fuse/fuse.h"
#include "compiler/schedule/strip_mining.h"

namespace onefold {

/// Steps that run one stripe of rows at a time, so that each finds in the cache what the one before it wrote. That
/// fuses a product with its bias, its activation and the next product. Stripes are independent, and their count
/// depends on shapes alone.
struct Stripes {
  int begin;  ///< The steps, each of which describes its first stripe.
  int end;
  std::int64_t count;
  std::vector<std::vector<StripeAccess>> accesses;  ///< For each step.
};

struct Striped {
  StepList fused;
  std::vector<Stripes> groups;
  /// For each buffer: only one group uses it, so it holds a single stripe, and each thread needs its own.
  std::vector<bool> is_local;
};

/// The steps, reordered to form groups, unless there is nothing to gain. `is_callers` covers the inputs and outputs. It
/// marks those that may share memory with others, whose writes never move ahead of anything.
std::optional<Striped> in_stripes(const StepList& fused, const std::vector<bool>& is_callers);

/// The first and last step that needs each buffer, or `absent`. A group needs its buffers throughout.
std::vector<std::pair<int, int>> live_ranges(const StepList& fused, std::span<const Stripes> groups);

}  // namespace onefold
