#include "compiler/contract/splitting.h"

#include <map>
#include <numeric>
#include <utility>

#include "compiler/ir/dependence.h"
#include "compiler/schedule/scheduler.h"

namespace onefold {
namespace {

constexpr std::int64_t least_repeats = 16;
constexpr std::int64_t least_repeats_of_positions = 3;  // they take dozens of instructions on int64
constexpr std::int64_t least_gathered = 1 << 13;
constexpr std::int64_t longest_short_row = 32;
constexpr int least_cost = 4;  // reading the value back costs about 1

/// The axes along which each value changes, one bit for each. What must stay where it is has them all.
std::vector<unsigned> axes_of_values(const Kernel& kernel) {
  std::vector<unsigned> axes;
  for (const Instruction& x : kernel.code) {
    const bool stays = x.writes() || x.opcode == Opcode::reduce || x.opcode == Opcode::scan ||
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
    const std::int64_t reach = access.buffer >= 0 ? reach_of(access, kernel.extents) : 0;
    unsigned dense = 0;
    for (int axis = 0; axis < kernel.extents.size(); ++axis) dense |= access.strides[axis] == 1 ? 1U << axis : 0;
    if (reach > largest) std::tie(largest, axes) = std::pair(reach, dense);
  }
  return axes;
}

/// Has `before` store a value that varies along `axes` in a new temporary, and `after` load it. They number it alike.
void hand_over(int value, Kernel& before, Kernel& after, unsigned axes, StepList& list) {
  const DType dtype = before.code[value].dtype;
  Access place{list.buffer_count(), 0, after.extents};
  std::int64_t count = 1;
  for (int axis = place.strides.size() - 1; axis >= 0; --axis) {
    place.strides[axis] = (axes >> axis & 1U) != 0 ? count : 0;
    count *= (axes >> axis & 1U) != 0 ? after.extents[axis] : 1;
  }
  list.buffers.push_back({.bytes = count * size_of(dtype)});
  before.add(store_of(dtype, value), place);
  after.code[value] = {.opcode = Opcode::load, .dtype = dtype, .slot = find_or_append(after.accesses, place)};
}

bool runs_in_stages(Kernel kernel) {
  coalesce(kernel);
  const auto axis = std::ranges::find(kernel.reduced, 1) - kernel.reduced.begin();
  return std::ranges::count(kernel.reduced, 1) > 1 ||
         (kernel.reduces() &&
          std::ranges::none_of(kernel.accesses, [&](const Access& x) { return x.strides[axis] == 1; }));
}

/// Appends the reductions to `steps`, and leaves the rest in `kernel`.
void separate(Kernel& kernel, StepList& list, std::vector<Step>& steps) {
  unsigned kept = 0;
  for (int axis = 0; axis < kernel.extents.size(); ++axis) kept |= kernel.reduced[axis] == 0 ? 1U << axis : 0;
  const auto is_full = [&](const Access& x) {
    for (int axis = 0; axis < x.strides.size(); ++axis) {
      if (kernel.reduced[axis] != 0 && x.strides[axis] != 0) return true;
    }
    return false;
  };
  if (!kernel.pruned(is_full).has(Opcode::reduce)) return;
  std::vector<int> handed;
  const Dependence on = dependence_in(kernel, is_full);
  for (int i = 0; i < std::ssize(kernel.code); ++i) {
    for (const int operand : kernel.code[i].used()) {
      if (on.varies[i] && on.follows[operand] && !on.varies[operand]) find_or_append(handed, operand);
    }
  }
  Kernel before = kernel;
  Kernel after = kernel;
  for (const int value : handed) hand_over(value, before, after, kept, list);
  steps.emplace_back(before.pruned([&](const Access& x) { return !is_full(x); }));
  kernel = after.pruned(is_full);
  kernel.reduced = Dims::filled(kernel.extents.size(), 0);
}

/// The length of the rows along which the kernel's loads are dense, if its store to `slot` goes across them. Else 0.
std::int64_t crossed_row(Kernel kernel, int slot) {
  coalesce(kernel);
  for (const Instruction& x : kernel.code) {
    if (x.opcode != Opcode::load || kernel.accesses[x.slot].strides.contains(0)) continue;
    for (int axis = 0; axis < kernel.extents.size(); ++axis) {
      if (kernel.accesses[x.slot].strides[axis] == 1 && kernel.accesses[slot].strides[axis] > 2)
        return kernel.extents[axis];
    }
  }
  return 0;
}

/// Has the kernel store to a temporary without gaps instead, if that lengthens its rows. Returns the copy that must
/// follow.
std::optional<Kernel> unpadded(Kernel& kernel, const Instruction& store, StepList& list) {
  const std::int64_t row = crossed_row(kernel, store.slot);
  const Access padded = kernel.accesses[store.slot];
  if (row == 0 || row > longest_short_row || padded.strides.contains(0)) return std::nullopt;
  Dims order = kernel.extents;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::int64_t axis) { return padded.strides[axis]; });
  Access dense{list.buffer_count(), 0, kernel.extents};
  std::int64_t count = 1;
  for (const std::int64_t axis : order) dense.strides[axis] = std::exchange(count, count * kernel.extents[axis]);
  Kernel changed = kernel;
  changed.accesses[store.slot] = dense;
  if (crossed_row(changed, store.slot) <= row) return std::nullopt;
  list.buffers.push_back({.bytes = count * size_of(store.dtype)});
  Kernel copy{kernel.extents, kernel.reduced};
  copy.add(store_of(store.dtype, copy.add(load_of(store.dtype), dense)), padded);
  kernel = std::move(changed);
  return copy;
}

Kernel without_idle_checks(Kernel kernel) {
  if (std::ranges::none_of(kernel.code, [](const Instruction& x) { return x.is(Primitive::require); }))
    kernel.checks.clear();
  return kernel;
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
  const std::int64_t repeats = gathers_many_elements(kernel) ? least_repeats_of_positions : least_repeats;
  const auto is_invariant = [&](int i) {
    return axes[i] != ~0U && extents_along(axes[i]).product() * repeats <= points;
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
    Kernel before{extents_along(bits), Dims::filled(kernel.extents.size(), 0), original.code, original.accesses,
                  original.checks};
    const int first_buffer = list.buffer_count();
    for (const int value : values) {
      hand_over(value, before, kernel, bits, list);
    }
    steps.emplace_back(without_idle_checks(before.pruned([&](const Access& x) { return x.buffer >= first_buffer; })));
  }
  kernel = without_idle_checks(kernel.pruned([](const Access& /*access*/) { return true; }));
}

}  // namespace

bool gathers_many_elements(const Kernel& kernel) {
  if (kernel.extents.product() < least_gathered || !kernel.has(Opcode::gather)) return false;
  const std::vector<unsigned> axes = axes_of_values(kernel);
  const unsigned dense = dense_axes(kernel);
  return std::ranges::any_of(kernel.code, [&](const Instruction& x) {
    return x.opcode == Opcode::gather && (axes[x.operands[0]] & dense) != 0;
  });
}

void separate_reductions(StepList& list) {
  std::vector<Step> steps;
  steps.reserve(list.steps.size());
  for (Step& step : list.steps) {
    auto* kernel = std::get_if<Kernel>(&step);
    if (kernel != nullptr && kernel->checks.empty() && kernel->has(Opcode::reduce) && runs_in_stages(*kernel))
      separate(*kernel, list, steps);
    steps.push_back(std::move(step));
  }
  list.steps = std::move(steps);
}

void transpose_before_padding(StepList& list) {
  std::vector<Step> steps;
  steps.reserve(list.steps.size());
  for (Step& step : list.steps) {
    std::vector<Kernel> copies;
    auto* kernel = std::get_if<Kernel>(&step);
    for (std::size_t i = 0; kernel != nullptr && !kernel->reduces() && i < kernel->code.size(); ++i) {
      const Instruction x = kernel->code[i];
      if (x.opcode != Opcode::store || list.buffers[kernel->accesses[x.slot].buffer].is_whole) continue;
      if (std::optional<Kernel> copy = unpadded(*kernel, x, list)) copies.push_back(*std::move(copy));
    }
    steps.push_back(std::move(step));
    steps.insert(steps.end(), copies.begin(), copies.end());
  }
  list.steps = std::move(steps);
}

void hoist_invariants(StepList& list) {
  std::vector<Step> steps;
  steps.reserve(list.steps.size());
  for (Step& step : list.steps) {
    if (auto* kernel = std::get_if<Kernel>(&step)) {
      hoist(*kernel, kernel->extents.product(), list, steps);
    } else if (auto* contraction = std::get_if<Contraction>(&step)) {
      hoist(contraction->epilogue, kept_size(contraction->epilogue), list, steps);
    }
    steps.push_back(std::move(step));
  }
  list.steps = std::move(steps);
}

}  // namespace onefold
