#include "compiler/schedule/schedule.h"

#include <cstdlib>

#include "compiler/debug.h"
#include "compiler/ir/verify.h"
#include "compiler/schedule/row_unrolling.h"
#include "compiler/schedule/scans.h"
#include "compiler/schedule/scheduler.h"

namespace onefold {
namespace {

constexpr std::int64_t longest_lone_row = 32768;
constexpr std::int64_t longest_row = 262144;
constexpr std::int64_t enough_rows = 8;  // to keep threads busy without splitting
constexpr std::int64_t longest_row_in_a_lane = 16;
constexpr std::int64_t longest_short_row = 32;
constexpr std::int64_t many_rows = 64;
constexpr std::int64_t split_chunk = 8192;
constexpr std::int64_t least_column_chunk = 256;
constexpr std::int64_t most_column_chunks = 64;

/// The relative time per element, were `axis` the inner loop.
double inner_loop_cost(const Kernel& kernel, int axis) {
  constexpr double strided_cost = 3;
  constexpr std::int64_t lanes = 8;
  double cost = 1;
  for (const Access& access : kernel.accesses) {
    const std::int64_t stride = access.strides[axis];
    if (access.buffer != Access::no_buffer && stride != 0 && stride != 1) cost += stride == 2 ? 1 : strided_cost;
  }
  // Each element of a varying index is fetched by itself.
  std::vector<bool> varies(kernel.code.size());
  for (std::size_t i = 0; i < varies.size(); ++i) {
    const Instruction& instruction = kernel.code[i];
    varies[i] = std::ranges::any_of(instruction.used(), [&](int operand) { return varies[operand]; });
    if (instruction.opcode == Opcode::gather && varies[i]) cost += 2 * strided_cost;
    // Gathers may share an access, but not their lines.
    if (instruction.opcode == Opcode::gather && std::abs(kernel.accesses[instruction.slot].strides[axis]) > 2)
      cost += strided_cost;
    if (instruction.has_access() && kernel.accesses[instruction.slot].strides[axis] != 0) varies[i] = true;
  }
  const std::int64_t extent = kernel.extents[axis];
  return cost * static_cast<double>(round_up(extent, lanes) + lanes) / static_cast<double>(extent);
}

/// Puts the best axis for the inner loop last, and next to it the one along which its strided reads are dense.
void order_axes(Kernel& kernel) {
  const int last = kernel.extents.size() - 1;
  if (last < 1) return;
  // Another axis must be clearly better than the one along which the outputs are dense.
  int best = last;
  double least = 0.6 * inner_loop_cost(kernel, last);
  for (int axis = 0; axis < last; ++axis) {
    const double cost = inner_loop_cost(kernel, axis);
    if (cost < least) std::tie(best, least) = std::pair(axis, cost);
  }
  for (int axis = 0; axis <= last; ++axis) {
    const auto crosses = [&](const Access& x) { return x.strides[axis] == 1 && std::abs(x.strides[best]) > 1; };
    if (std::ranges::none_of(kernel.accesses, crosses)) continue;
    move_to_end(kernel, axis);
    if (axis < best) --best;
    break;
  }
  move_to_end(kernel, best);
}

/// Whether rows of the last axis are so short that each lane had better take a whole one.
bool suits_lanes(const Kernel& kernel) {
  const int last = kernel.extents.size() - 1;
  const std::int64_t length = kernel.extents[last];
  return length <= longest_row_in_a_lane && kept_size(kernel) >= many_rows &&
         length * accesses_along(kernel, last) <= 64 && length * std::ssize(kernel.code) <= 1024;
}

class CpuScheduler final : public Scheduler {
 public:
  explicit CpuScheduler(const LaunchOptions& options) : options_(options) {}

  std::string_view add(Kernel kernel) override;
  void launch(Kernel kernel) override;

  std::vector<Launch> launches;

 private:
  const LaunchOptions& options_;
};

void CpuScheduler::launch(Kernel kernel) {
  if (!may_unroll_rows(kernel)) return launches.push_back(make_launch(std::move(kernel), options_));
  for (Kernel& part : with_rows_at_once(kernel)) launches.push_back(make_launch(std::move(part), options_));
}

std::string_view CpuScheduler::add(Kernel kernel) {
  if (kernel.has(Opcode::accumulate)) {
    launch(std::move(kernel));
    return "row";
  }
  coalesce(kernel);
  order_axes(kernel);
  if (!kernel.reduces()) {
    launch(std::move(kernel));
    return "map";
  }
  if (kernel.has(Opcode::scan)) return add_scans(std::move(kernel), *this);
  const int last = kernel.extents.size() - 1;
  const std::int64_t length = kernel.extents[last];
  if (kernel.reduced[last] != 0) {
    const std::int64_t rows = kept_size(kernel);
    const bool is_only_axis = rows * length == kernel.extents.product();
    if (is_only_axis && suits_lanes(kernel)) {
      add(unrolled(kernel, last, static_cast<int>(length)));
      return "row";
    }
    // In stages, the work that is done once to a row goes by vectors too.
    if (is_only_axis && length <= longest_short_row && rows >= many_rows) {
      add_in_stages(kernel, last, length);
      return "row";
    }
    if (is_only_axis && length <= (rows >= enough_rows ? longest_row : longest_lone_row)) {
      launch(std::move(kernel));
      return "row";
    }
    add_in_stages(kernel, last, split_chunk);
    return "split";
  }
  int longest = absent;
  for (int axis = 0; axis < last; ++axis) {
    if (kernel.reduced[axis] != 0 && (longest == absent || kernel.extents[axis] > kernel.extents[longest]))
      longest = axis;
  }
  move_to_end(kernel, longest);
  move_to_end(kernel, last - 1);
  const std::int64_t chunk = std::max(least_column_chunk, ceil_div(kernel.extents[last - 1], most_column_chunks));
  add_in_stages(kernel, last - 1, round_up(chunk, 4));
  return "column";
}

}  // namespace

Schedule schedule(const Kernel& kernel, const LaunchOptions& options) {
  CpuScheduler scheduler(options);
  const std::string_view kind = scheduler.add(kernel);
  if (debugging().verifies)
    verify_after("schedule", [&] { verify_launches(scheduler.launches, kernel, scheduler.workspace_bytes()); });
  return {kind, std::move(scheduler.launches), scheduler.workspace_bytes()};
}

}  // namespace onefold
