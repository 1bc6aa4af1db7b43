#include "backends/gpu/codegen/hoisting.h"

#include <map>

#include "compiler/ir/program.h"

namespace onefold::gpu {
namespace {

// Below these, the launch costs more than it saves.
constexpr int least_cost = 48;
constexpr std::int64_t least_size = 1 << 20;
constexpr std::int64_t least_repeats = 16;

using Axes = unsigned;  ///< One bit for each.
constexpr Axes stays = ~0U;

/// For each instruction, the axes along which it varies, or `stays` if it cannot leave the kernel.
std::vector<Axes> axes_of_values(const Kernel& kernel) {
  std::vector<Axes> found;
  found.reserve(kernel.code.size());
  for (const Instruction& x : kernel.code) {
    Axes axes = x.writes() || x.opcode == Opcode::reduce || x.is(Primitive::require) ? stays : 0;
    for (int axis = 0; x.has_access() && axis < kernel.extents.size(); ++axis)
      axes |= kernel.accesses[x.slot].strides[axis] != 0 ? 1U << axis : 0;
    for (const int operand : x.used()) axes |= found[operand];
    found.push_back(axes);
  }
  return found;
}

/// Replaces `values`, which vary along just these axes, by loads of what an earlier kernel stores, if that pays.
void precompute(Kernel& kernel, const std::vector<int>& values, Axes axes, Scheduler& scheduler) {
  std::vector<bool> is_needed(kernel.code.size());
  for (const int value : values) is_needed[value] = true;
  int cost = 0;
  for (int i = values.back(); i >= 0; --i) {
    if (!is_needed[i]) continue;
    for (const int operand : kernel.code[i].used()) is_needed[operand] = true;
    cost += kernel.code[i].has_access() ? 0 : kernel.code[i].cost();
  }
  if (cost < least_cost) return;

  const int rank = kernel.extents.size();
  Kernel early{kernel.extents, Dims::filled(rank, 0)};
  for (int axis = 0; axis < rank; ++axis) early.extents[axis] = (axes >> axis & 1) != 0 ? kernel.extents[axis] : 1;
  std::vector<int> numbers(kernel.code.size(), absent);
  for (int i = 0; i <= values.back(); ++i) {
    if (!is_needed[i]) continue;
    const Instruction x = kernel.code[i].renumbered(numbers);
    numbers[i] = x.has_access() ? early.add(x, kernel.accesses[x.slot]) : early.add(x);
  }
  Dims strides = Layout::row_major(early.extents).strides;
  for (int axis = 0; axis < rank; ++axis) strides[axis] *= early.extents[axis] == 1 ? 0 : 1;
  for (const int value : values) {
    const DType dtype = kernel.code[value].dtype;
    const Access place{Launch::workspace, scheduler.reserve(early.extents.product(), dtype), strides};
    early.add(store_of(dtype, numbers[value]), place);
    kernel.code[value] = load_of(dtype);
    kernel.code[value].slot = find_or_append(kernel.accesses, place);
  }
  scheduler.add(std::move(early));
}

}  // namespace

void hoist(Kernel& kernel, int axis, Scheduler& scheduler) {
  if (kernel.extents.product() < least_size || kernel.extents[axis] < least_repeats) return;
  const std::vector<Axes> axes = axes_of_values(kernel);
  const auto varies = [&](int i) { return (axes[i] >> axis & 1) != 0; };
  std::vector<bool> is_hoisted(kernel.code.size());
  for (int i = 0; i < std::ssize(kernel.code); ++i) {
    if (!varies(i)) continue;
    for (const int operand : kernel.code[i].used())
      is_hoisted[operand] = !varies(operand) && kernel.code[operand].opcode == Opcode::compute;
  }
  // A value must not come back varying along more axes: a store that is made once for a reduction would be repeated.
  std::map<Axes, std::vector<int>> groups;
  for (int i = 0; i < std::ssize(kernel.code); ++i) {
    if (is_hoisted[i]) groups[axes[i]].push_back(i);
  }
  for (const auto& [shared_axes, values] : groups) precompute(kernel, values, shared_axes, scheduler);
  kernel = kernel.pruned([](const Access& /*access*/) { return true; });
}

}  // namespace onefold::gpu
