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
  const int rank = kernel.extents.size();
  Kernel early{kernel.extents, Dims::filled(rank, 0), kernel.code, kernel.accesses};
  for (int axis = 0; axis < rank; ++axis) early.extents[axis] = (axes >> axis & 1) != 0 ? kernel.extents[axis] : 1;
  Dims strides = Layout::row_major(early.extents).strides;
  for (int axis = 0; axis < rank; ++axis) strides[axis] *= early.extents[axis] == 1 ? 0 : 1;
  // Until the cost is known, the values go to places that no other access has: the value's number, in no buffer.
  for (const int value : values) early.add(store_of(kernel.code[value].dtype, value), {Access::no_buffer, value});
  early = early.pruned([](const Access& access) { return access.buffer == Access::no_buffer; });
  int cost = 0;
  for (const Instruction& x : early.code) cost += x.has_access() ? 0 : x.cost();
  if (cost < least_cost) return;

  for (const Instruction& x : early.code) {
    if (!x.writes()) continue;
    Access& place = early.accesses[x.slot];
    Instruction& value = kernel.code[place.offset];
    place = {Launch::workspace, scheduler.reserve(early.extents.product(), x.dtype), strides};
    value = load_of(x.dtype);
    value.slot = find_or_append(kernel.accesses, place);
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
