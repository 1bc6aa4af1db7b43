#include "backends/gpu/codegen/geometry.h"

#include "compiler/scheduler.h"

namespace onefold::gpu {
namespace {

// A large GPU wants some hundred thousand threads. With fewer, long rows are split.
constexpr std::int64_t enough_rows_along = 512;
constexpr std::int64_t longest_lone_row = 16384;
constexpr std::int64_t chunk_along = 8192;
constexpr std::int64_t enough_rows_across = 32768;
constexpr std::int64_t longest_column = 256;
constexpr std::int64_t least_chunk_across = 128;
constexpr std::int64_t shortest_row_along = 8;

/// How many accesses neighbouring threads would make to neighbouring addresses, were they spread along `axis`.
std::int64_t density(const Kernel& kernel, int axis) {
  return std::ranges::count_if(kernel.code, [&](const Instruction& x) {
    if (!x.reads() && !x.writes()) return false;
    const Dims& strides = kernel.accesses[x.slot].strides;
    const bool is_per_row = kernel.reduces() && strides.back() == 0 && axis != strides.size() - 1;
    return std::abs(strides[axis]) == 1 && !is_per_row;
  });
}

/// The densest of the axes whose `reduced` flag is this, and of equals the last. `absent` if there is none.
int densest(const Kernel& kernel, std::int64_t reduced) {
  int best = absent;
  for (int axis = 0; axis < kernel.extents.size(); ++axis) {
    if (kernel.reduced[axis] == reduced && (best == absent || density(kernel, axis) >= density(kernel, best)))
      best = axis;
  }
  return best;
}

/// For a kernel whose last axis is reduced.
bool reads_across(const Kernel& kernel) {
  const int kept = densest(kernel, 0);
  const int last = kernel.extents.size() - 1;
  return kept != absent && kernel.extents[kept] >= shortest_row_along && density(kernel, kept) > density(kernel, last);
}

class GpuScheduler final : public Scheduler {
 public:
  std::string_view add(Kernel kernel) override {
    coalesce(kernel);
    if (!kernel.reduces()) {
      if (!kernel.extents.empty()) move_to_end(kernel, densest(kernel, 0));
      stages.push_back({std::move(kernel), Mapping::flat});
      return "map";
    }
    move_to_end(kernel, densest(kernel, 1));
    const bool across = reads_across(kernel);
    const std::int64_t rows = kept_size(kernel);
    const std::int64_t length = kernel.extents.back();
    const bool starves = across ? rows < enough_rows_across && length > longest_column
                                : rows < enough_rows_along && length > longest_lone_row;
    if (!starves && rows * length == kernel.extents.product()) {
      launch(std::move(kernel));
      return across ? "column" : "row";
    }
    const std::int64_t chunk = across ? std::max(least_chunk_across, ceil_div(length, longest_column)) : chunk_along;
    add_in_stages(kernel, kernel.extents.size() - 1, chunk);
    return across ? "column" : "split";
  }

  void launch(Kernel kernel) override {
    const int last = kernel.extents.size() - 1;
    kernel.reduced = Dims::filled(last + 1, 0);
    kernel.reduced.back() = 1;
    const bool across = reads_across(kernel);
    if (across) {
      move_to_end(kernel, densest(kernel, 0));
      move_to_end(kernel, last - 1);
    }
    stages.push_back({std::move(kernel), across ? Mapping::across : Mapping::along});
  }

  std::vector<Stage> stages;
};

}  // namespace

GpuSchedule schedule(const Kernel& kernel) {
  GpuScheduler scheduler;
  const std::string_view kind = scheduler.add(kernel);
  return {kind, std::move(scheduler.stages), scheduler.workspace_bytes()};
}

}  // namespace onefold::gpu
