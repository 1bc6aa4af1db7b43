#include "backends/gpu/codegen/hoisting.h"

#include "compiler/program.h"

namespace onefold::gpu {
namespace {

// Below these, the launch costs more than it saves.
constexpr int least_cost = 48;
constexpr std::int64_t least_size = 1 << 20;
constexpr std::int64_t least_repeats = 16;

/// For each instruction, whether it can be computed before the kernel, once for the whole axis.
std::vector<bool> invariants(const Kernel& kernel, int axis) {
  std::vector<bool> found;
  found.reserve(kernel.code.size());
  for (const Instruction& x : kernel.code) {
    const bool stays = x.writes() || x.opcode == Opcode::reduce || x.is(Primitive::require) ||
                       (x.has_access() && kernel.accesses[x.slot].strides[axis] != 0);
    found.push_back(!stays && std::ranges::all_of(x.used(), [&](int operand) { return found[operand]; }));
  }
  return found;
}

}  // namespace

void hoist(Kernel& kernel, int axis, Scheduler& scheduler) {
  if (kernel.extents.product() < least_size || kernel.extents[axis] < least_repeats) return;
  const std::vector<bool> is_invariant = invariants(kernel, axis);
  const int rank = kernel.extents.size();
  Kernel early{Dims::filled(rank, 1), Dims::filled(rank, 0)};
  std::vector<int> numbers(kernel.code.size(), absent);
  std::vector<int> handed;
  int cost = 0;
  for (int i = 0; i < std::ssize(kernel.code); ++i) {
    const Instruction& x = kernel.code[i];
    if (!is_invariant[i]) {
      for (const int operand : x.used()) {
        if (is_invariant[operand] && kernel.code[operand].opcode == Opcode::compute) find_or_append(handed, operand);
      }
    } else if (x.has_access()) {
      const Access& access = kernel.accesses[x.slot];
      for (int other = 0; other < rank; ++other) {
        if (access.strides[other] != 0) early.extents[other] = kernel.extents[other];
      }
      numbers[i] = early.add(x.renumbered(numbers), access);
    } else {
      cost += x.cost();
      numbers[i] = early.add(x.renumbered(numbers));
    }
  }
  if (cost < least_cost) return;

  Dims strides = Layout::row_major(early.extents).strides;
  for (int other = 0; other < rank; ++other) strides[other] *= early.extents[other] == 1 ? 0 : 1;
  for (const int value : handed) {
    const DType dtype = kernel.code[value].dtype;
    const Access place{Launch::workspace, scheduler.reserve(early.extents.product(), dtype), strides};
    early.add(store_of(dtype, numbers[value]), place);
    kernel.code[value] = load_of(dtype);
    kernel.code[value].slot = find_or_append(kernel.accesses, place);
  }
  const auto all = [](const Access& /*access*/) { return true; };
  scheduler.add(early.pruned(all));
  kernel = kernel.pruned(all);
}

}  // namespace onefold::gpu
