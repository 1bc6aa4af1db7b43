#include "compiler/contract/reindexing.h"

#include <numeric>

namespace onefold {

std::vector<Uses> uses_in(const StepList& list) {
  std::vector<Uses> uses(list.buffers.size());
  for (int step = 0; step < std::ssize(list.steps); ++step) {
    for_each_buffer(list.steps[step], [&](int buffer, bool writes) {
      std::vector<int>& steps = writes ? uses[buffer].writers : uses[buffer].readers;
      if (steps.empty() || steps.back() != step) steps.push_back(step);
    });
  }
  return uses;
}

std::vector<Layout> over_elements_of(const Access& key, std::int64_t count, const Kernel& kernel) {
  Dims order = kernel.extents;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](std::int64_t axis) { return key.strides[axis]; });
  const auto in_order = [&](const Access& access) {
    Layout layout{.offset = access.offset};
    for (const std::int64_t axis : order) {
      layout.shape.push_back(kernel.extents[axis]);
      layout.strides.push_back(access.strides[axis]);
    }
    return layout;
  };
  std::vector<Layout> layouts;
  if (key.offset != 0 || kernel.extents.product() != count || !in_order(key).is_contiguous()) return layouts;
  for (const Access& access : kernel.accesses) layouts.push_back(in_order(access));
  return layouts;
}

bool move_buffer(Step& step, int buffer, const Operand& place) {
  const auto change = [&](Kernel& kernel, auto& owner) {
    // The shift of a gather counts row-major places.
    const auto gathers = [&](const Instruction& x) {
      return x.opcode == Opcode::gather && kernel.accesses[x.slot].buffer == buffer;
    };
    if (std::ranges::any_of(kernel.code, gathers)) return false;
    for (Access& access : kernel.accesses) {
      if (access.buffer != buffer) continue;
      const std::optional<Access> composed = through(place.layout, access, kernel.extents, owner);
      if (!composed) return false;
      access = {place.buffer, composed->offset, composed->strides};
    }
    return true;
  };
  if (auto* kernel = std::get_if<Kernel>(&step)) return change(*kernel, *kernel) && kernel->has_sound_scans();
  auto* contraction = std::get_if<Contraction>(&step);
  return contraction != nullptr &&
         std::ranges::all_of(contraction->kernels(), [&](Kernel* kernel) { return change(*kernel, *contraction); });
}

}  // namespace onefold
