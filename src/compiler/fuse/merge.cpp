#include "compiler/fuse/merge.h"

#include <set>

#include "compiler/fuse/dead_stores.h"

namespace onefold {
namespace {

/// Splits axes until both kernels have the same extents.
bool align_domains(Kernel& a, Kernel& b) {
  if (a.extents.product() != b.extents.product()) return false;
  for (int axis = 0; axis < a.extents.size(); ++axis) {
    const auto [small, large] = std::minmax({a.extents[axis], b.extents[axis]});
    if (small == large) continue;
    Kernel& coarser = a.extents[axis] == large ? a : b;
    if (large % small != 0 || coarser.extents.size() == max_rank) return false;
    coarser.split_axis(axis, large / small);
  }
  return true;
}

}  // namespace

std::optional<Kernel> merged(Kernel first, Kernel second, std::span<const Buffer> buffers) {
  if (first.is_full() || second.is_full() || !align_domains(first, second)) return std::nullopt;
  if (first.reduces() && second.reduces() && first.reduced != second.reduced) return std::nullopt;
  Kernel result = first;
  if (second.reduces()) result.reduced = second.reduced;
  std::vector<int> numbers;
  for (const Instruction& original : second.code) {
    Instruction instruction = original.renumbered(numbers);
    if (instruction.is(Primitive::require))
      instruction.slot = find_or_append(result.checks, second.checks[original.slot]);
    if (!instruction.has_access()) {
      numbers.push_back(result.add(instruction));
      continue;
    }
    const Access& access = second.accesses[original.slot];
    if (!first.writes_to(access.buffer)) {
      numbers.push_back(result.add(instruction, access));
      continue;
    }
    const int forwarded =
        instruction.opcode == Opcode::load && buffers[access.buffer].is_whole ? first.stored_at(access) : absent;
    if (forwarded == absent) return std::nullopt;
    numbers.push_back(forwarded);
  }
  return result.has_sound_scans() ? std::optional(std::move(result)) : std::nullopt;
}

void merge_into_users(StepList& list) {
  std::vector<Step>& steps = list.steps;
  // From the last step back, so that a chain of kernels gathers in its last one.
  std::vector<std::set<int>> later_users(list.buffers.size());
  for (int step = static_cast<int>(steps.size()) - 1; step >= 0; --step) {
    auto first_user = static_cast<int>(steps.size());
    for_each_buffer(steps[step], [&](int buffer, bool writes) {
      if (writes && !later_users[buffer].empty()) first_user = std::min(first_user, *later_users[buffer].begin());
    });
    auto* producer = std::get_if<Kernel>(&steps[step]);
    auto* user = first_user < std::ssize(steps) ? std::get_if<Kernel>(&steps[first_user]) : nullptr;
    std::optional<Kernel> both =
        producer != nullptr && user != nullptr ? merged(*producer, *user, list.buffers) : std::nullopt;
    for_each_buffer(steps[step],
                    [&](int buffer, bool /*writes*/) { later_users[buffer].insert(both ? first_user : step); });
    if (both) {
      *user = *std::move(both);
      *producer = {};
    }
  }
  remove_empty_kernels(list);
}

}  // namespace onefold
