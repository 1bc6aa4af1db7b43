#include "compiler/schedule.h"

#include <array>
#include <cstdlib>

#include "compiler/scheduler.h"

namespace onefold {
namespace {

constexpr std::int64_t longest_lone_row = 32768;
constexpr std::int64_t longest_row = 262144;
constexpr std::int64_t enough_rows = 8;  // to keep threads busy without splitting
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

/// Takes several rows of the reduced `axis` at once, and joins them in registers. The accumulators in memory are then
/// touched less often, and the reads are several streams, which the prefetcher serves faster than one.
/// Returns how many rows it took.
int join_rows(Kernel& kernel, int axis) {
  constexpr int rows = 4;
  constexpr std::size_t most_accesses = 4;
  if (kernel.extents[axis] % rows != 0 || kernel.extents[axis] < least_column_chunk) return 1;
  const auto moves = [&](const Access& access) { return access.strides[axis] != 0; };
  if (kernel.code.size() > 32 ||
      static_cast<std::size_t>(std::ranges::count_if(kernel.accesses, moves)) > most_accesses)
    return 1;

  Kernel joined{kernel.extents, kernel.reduced, {}, {}, kernel.checks};
  joined.extents[axis] /= rows;
  std::array<std::vector<int>, rows> copies;  // for each row, its copy of each instruction
  for (const Instruction& instruction : kernel.code) {
    if (instruction.opcode == Opcode::reduce) {
      if (!is_floating(instruction.dtype)) return 1;
      const auto join = [&](int a, int b) {
        return joined.add({.opcode = Opcode::compute,
                           .dtype = instruction.dtype,
                           .primitive = combiner_of(instruction.reduction),
                           .operands = {a, b, absent}});
      };
      const auto term = [&](int row) { return copies[row][instruction.operands[0]]; };
      const int first_pair = join(term(0), term(1));
      Instruction reduce = instruction;
      reduce.operands[0] = join(first_pair, join(term(2), term(3)));
      for (std::vector<int>& copy : copies) copy.push_back(joined.add(reduce));
      continue;
    }
    for (int row = 0; row < rows; ++row) {
      const Instruction copy = instruction.renumbered(copies[row]);
      if (!instruction.has_access()) {
        copies[row].push_back(joined.add(copy));
        continue;
      }
      Access access = kernel.accesses[instruction.slot];
      access.offset += row * joined.extents[axis] * access.strides[axis];
      copies[row].push_back(joined.add(copy, access));
    }
  }
  kernel = std::move(joined);
  return rows;
}

class CpuScheduler final : public Scheduler {
 public:
  explicit CpuScheduler(const std::function<bool(int)>& streams) : options_{.streams = streams} {}

  std::string_view add(Kernel kernel) override;
  void launch(Kernel kernel) override { launches.push_back(make_launch(std::move(kernel), options_)); }

  std::vector<Launch> launches;

 private:
  LaunchOptions options_;
};

std::string_view CpuScheduler::add(Kernel kernel) {
  coalesce(kernel);
  order_axes(kernel);
  if (!kernel.reduces()) {
    launch(std::move(kernel));
    return "map";
  }
  const int last = kernel.extents.size() - 1;
  const std::int64_t length = kernel.extents[last];
  if (kernel.reduced[last] != 0) {
    const std::int64_t rows = kept_size(kernel);
    if (rows * length == kernel.extents.product() && length <= (rows >= enough_rows ? longest_row : longest_lone_row)) {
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
  const int joined = join_rows(kernel, last - 1);
  add_in_stages(kernel, last - 1, ceil_div(chunk, joined));
  return "column";
}

}  // namespace

Schedule schedule(const Kernel& kernel, const std::function<bool(int)>& streams) {
  CpuScheduler scheduler(streams);
  const std::string_view kind = scheduler.add(kernel);
  return {kind, std::move(scheduler.launches), scheduler.workspace_bytes()};
}

}  // namespace onefold
