#include "compiler/contract/invariants.h"

#include <map>

namespace onefold {
namespace {

constexpr std::int64_t least_repeats = 16;
constexpr int least_cost = 4;  // reading the value back costs about 1

/// The axes along which each value changes, one bit for each. What must stay where it is has them all.
std::vector<unsigned> axes_of_values(const Kernel& kernel) {
  std::vector<unsigned> axes;
  for (const Instruction& x : kernel.code) {
    const bool stays = x.writes() || x.opcode == Opcode::reduce || x.is(Primitive::require) ||
                       (x.has_access() && kernel.accesses[x.slot].buffer == Contraction::tile);
    unsigned bits = stays ? ~0U : 0;
    for (const int operand : x.used()) bits |= axes[operand];
    for (int axis = 0; x.has_access() && axis < kernel.extents.size(); ++axis)
      bits |= kernel.accesses[x.slot].strides[axis] != 0 ? 1U << axis : 0;
    axes.push_back(bits);
  }
  return axes;
}

/// The axes along which the kernel's largest accesses are dense. Work that is constant along them leaves the inner loop
/// by itself.
unsigned dense_axes(const Kernel& kernel) {
  std::int64_t largest = 0;
  unsigned axes = 0;
  for (const Access& access : kernel.accesses) {
    std::int64_t reach = 1;
    unsigned dense = 0;
    for (int axis = 0; axis < kernel.extents.size() && access.buffer >= 0; ++axis) {
      reach *= access.strides[axis] != 0 ? kernel.extents[axis] : 1;
      dense |= access.strides[axis] == 1 ? 1U << axis : 0;
    }
    if (reach > largest) std::tie(largest, axes) = std::pair(reach, dense);
  }
  return axes;
}

/// Appends to `steps` the kernels that compute the invariants, and has `kernel` read them.
void hoist(Kernel& kernel, std::int64_t points, StepList& list, std::vector<Step>& steps) {
  const std::vector<unsigned> axes = axes_of_values(kernel);
  const unsigned dense = dense_axes(kernel);
  const auto extents_along = [&](unsigned bits) {
    Dims extents = kernel.extents;
    for (int axis = 0; axis < extents.size(); ++axis) extents[axis] = (bits >> axis & 1U) != 0 ? extents[axis] : 1;
    return extents;
  };
  const auto is_invariant = [&](int i) {
    return axes[i] != ~0U && extents_along(axes[i]).product() * least_repeats <= points;
  };
  std::vector<int> costs;
  std::map<unsigned, std::vector<int>> hoisted;  // by their axes
  for (int i = 0; i < std::ssize(kernel.code); ++i) {
    costs.push_back(kernel.code[i].cost());
    for (const int operand : kernel.code[i].used()) {
      costs[i] = std::min(costs[i] + costs[operand], least_cost);
      if (!is_invariant(i) && is_invariant(operand) && (axes[operand] & dense) != 0 && costs[operand] >= least_cost)
        find_or_append(hoisted[axes[operand]], operand);
    }
  }
  if (hoisted.empty()) return;
  const Kernel original = kernel;
  for (const auto& [bits, values] : hoisted) {
    Kernel before{extents_along(bits), Dims::filled(kernel.extents.size(), 0), original.code, original.accesses};
    const int first_buffer = list.buffer_count();
    for (const int value : values) {
      const DType dtype = original.code[value].dtype;
      Access place{list.buffer_count(), 0, Layout::row_major(before.extents).strides};
      for (int axis = 0; axis < place.strides.size(); ++axis) place.strides[axis] *= bits >> axis & 1U;
      list.buffers.push_back({.bytes = before.extents.product() * size_of(dtype)});
      before.add(store_of(dtype, value), place);
      kernel.code[value] = {.opcode = Opcode::load, .dtype = dtype, .slot = find_or_append(kernel.accesses, place)};
    }
    steps.emplace_back(before.pruned([&](const Access& x) { return x.buffer >= first_buffer; }));
  }
  kernel = kernel.pruned([](const Access& /*access*/) { return true; });
}

}  // namespace

void hoist_invariants(StepList& list) {
  std::vector<Step> steps;
  steps.reserve(list.steps.size());
  for (Step& step : list.steps) {
    if (auto* kernel = std::get_if<Kernel>(&step)) {
      hoist(*kernel, kernel->extents.product(), list, steps);
    } else if (auto* contraction = std::get_if<Contraction>(&step)) {
      std::int64_t sums = 1;
      for (int axis = 0; axis < contraction->extents().size(); ++axis)
        sums *= contraction->is_summed(axis) ? 1 : contraction->extents()[axis];
      hoist(contraction->epilogue, sums, list, steps);
    }
    steps.push_back(std::move(step));
  }
  list.steps = std::move(steps);
}

}  // namespace onefold
