#include "backends/gpu/codegen/geometry.h"

#include <bit>
#include <climits>

#include "backends/gpu/codegen/hoisting.h"

namespace onefold::gpu {
namespace {

// A large GPU wants some hundred thousand threads. With fewer, long rows are split.
constexpr std::int64_t enough_rows_along = 512;
constexpr std::int64_t longest_lone_row = 16384;
constexpr std::int64_t chunk_along = 8192;
constexpr std::int64_t enough_rows_across = 4096;
constexpr std::int64_t longest_column = 256;
constexpr std::int64_t least_chunk_across = 128;
constexpr std::int64_t shortest_row_along = 8;
constexpr std::int64_t shortest_side_of_tiles = 16;

/// How many bytes neighbouring threads would find at neighbouring addresses, were they spread along `axis`. What is
/// broadcast counts once, since a cache serves the rest.
double density(const Kernel& kernel, int axis) {
  double bytes = 0;
  for (const Instruction& x : kernel.code) {
    if ((!x.reads() && !x.writes()) || std::abs(kernel.accesses[x.slot].strides[axis]) != 1) continue;
    double footprint = size_of(x.dtype);
    for (int other = 0; other < kernel.extents.size(); ++other)
      footprint *= kernel.accesses[x.slot].strides[other] != 0 ? kernel.extents[other] : 1;
    bytes += footprint;
  }
  return bytes;
}

/// Of the axes before `end` whose `reduced` flag is this, the densest, and of equals the last. `absent` if there is
/// none.
int densest(const Kernel& kernel, std::int64_t reduced, int end = INT_MAX) {
  int best = absent;
  for (int axis = 0; axis < std::min(end, kernel.extents.size()); ++axis) {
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
    if (kernel.has(Opcode::accumulate)) {
      stages.push_back({std::move(kernel), Mapping::chunks});
      return "row";
    }
    coalesce(kernel);
    if (!kernel.reduces()) {
      add_map(std::move(kernel));
      return "map";
    }
    move_to_end(kernel, densest(kernel, 1));
    const bool across = reads_across(kernel);
    if (across) hoist(kernel, densest(kernel, 0), *this);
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

 private:
  void add_map(Kernel kernel) {
    const int last = kernel.extents.size() - 1;
    for (int axis = 0; axis <= last; ++axis) hoist(kernel, axis, *this);
    if (last >= 0) move_to_end(kernel, densest(kernel, 0));
    const int second = densest(kernel, 0, last);
    const std::int64_t size = kernel.extents.product();
    const bool transposes = second != absent && size >= least_large_size && density(kernel, second) >= size &&
                            std::min(kernel.extents[second], kernel.extents[last]) >= shortest_side_of_tiles;
    if (transposes) {
      move_to_end(kernel, second);
      move_to_end(kernel, last - 1);
    }
    stages.push_back({std::move(kernel), transposes ? Mapping::tiles : Mapping::flat});
  }
};

}  // namespace

GpuSchedule schedule(const Kernel& kernel) {
  GpuScheduler scheduler;
  const std::string_view kind = scheduler.add(kernel);
  return {kind, std::move(scheduler.stages), scheduler.workspace_bytes()};
}

std::int64_t chunks_for_teams(std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t shortest_row = 64;
  constexpr std::int64_t longest_row = 4096;
  constexpr std::int64_t least_rows_in_a_chunk = 4;
  constexpr std::int64_t sums_that_fit_in_registers = 1 << 20;  // of a large GPU, for each reduction
  if (columns < shortest_row || columns > longest_row) return 1;
  const auto most = sums_that_fit_in_registers / static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(columns));
  for (std::int64_t chunks = std::min(most, rows / least_rows_in_a_chunk); chunks >= most / 2; --chunks) {
    if (rows % chunks == 0) return chunks;
  }
  return 1;
}

}  // namespace onefold::gpu
