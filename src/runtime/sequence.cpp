#include "runtime/sequence.h"

#include "compiler/ir/cost.h"
#include "runtime/arena.h"
#include "runtime/striped_step.h"

namespace onefold {
namespace {

/// The two buffers, if the step only copies elements of one to the same places of the other.
std::optional<std::pair<int, int>> copied_between(const Step& step) {
  const auto* kernel = std::get_if<Kernel>(&step);
  if (kernel == nullptr || kernel->code.size() != 2 || kernel->code[0].opcode != Opcode::load) return std::nullopt;
  const Access& from = kernel->accesses[kernel->code[0].slot];
  const Access& to = kernel->accesses[kernel->code[1].slot];
  if (from.offset != to.offset || from.strides != to.strides) return std::nullopt;
  return std::pair(from.buffer, to.buffer);
}

std::optional<Striped> striped_form(const StepList& fused, const std::vector<bool>& is_callers,
                                    const Backend& backend) {
  const auto is_product = [](const Step& step) { return std::holds_alternative<Matmul>(step); };
  if (std::ranges::none_of(fused.steps, is_product) || !backend.capabilities().stripes) return std::nullopt;
  return in_stripes(fused, is_callers);
}

/// A back end counts on a fresh buffer being aligned, which its later stripes may not be.
void forget_unaligned(const Stripes& group, std::span<BufferFacts> buffers) {
  for (const std::vector<StripeAccess>& accesses : group.accesses) {
    for (const StripeAccess& access : accesses) {
      if (access.writes && access.stride % Allocation::alignment != 0) buffers[access.buffer].fresh_bytes = 0;
    }
  }
}

bool takes_long(const StepList& fused) {
  constexpr double cost_of_a_launch = 1000;
  constexpr double least_long_cost = 1 << 20;
  double cost = 0;
  for (const Step& step : fused.steps) cost += cost_of_a_launch + cost_of(step);
  return cost >= least_long_cost;
}

}  // namespace

Sequence::Sequence(const StepList& whole, std::vector<BufferFacts> buffers, Device device, const Backend& backend)
    : device_(device), is_long_(takes_long(whole)) {
  std::vector<bool> is_callers;
  is_callers.reserve(buffers.size());
  for (const BufferFacts& facts : buffers) is_callers.push_back(facts.fresh_bytes == 0);
  const std::optional<Striped> striped = striped_form(whole, is_callers, backend);
  const StepList& fused = striped ? striped->fused : whole;
  const std::span<const Stripes> groups = striped ? std::span(striped->groups) : std::span<const Stripes>();
  const auto first_temporary = static_cast<int>(buffers.size());
  const std::vector<std::pair<int, int>> ranges = live_ranges(fused, groups);
  std::vector<std::vector<int>> born(fused.steps.size());
  std::vector<std::vector<int>> dying(fused.steps.size());
  for (int buffer = first_temporary; buffer < std::ssize(ranges); ++buffer) {
    buffers.push_back({fused.buffer_bytes[buffer]});
    if (ranges[buffer].first == absent || (striped && striped->is_local[buffer])) continue;
    born[ranges[buffer].first].push_back(buffer);
    dying[ranges[buffer].second].push_back(buffer);
  }
  for (const Stripes& group : groups) forget_unaligned(group, buffers);
  temporary_offsets_.resize(ranges.size() - first_temporary);
  const auto offset_of = [&](int buffer) -> std::int64_t& { return temporary_offsets_[buffer - first_temporary]; };
  ArenaPlanner arena;
  auto group = groups.begin();
  for (int step = 0; step < std::ssize(fused.steps); ++step) {
    const int first = step;
    for (const int buffer : born[step]) offset_of(buffer) = arena.take(fused.buffer_bytes[buffer]);
    if (striped && group != groups.end() && group->begin == step) {
      steps_.push_back({std::make_unique<StripedStep>(*striped, *group, buffers, backend)});
      step = group++->end - 1;
    } else {
      std::unique_ptr<Executable> executable = backend.compile(fused.steps[step], buffers);
      if (std::function<void()> guard = executable->guard()) guards_.push_back(std::move(guard));
      is_long_ |= executable->waits();
      const std::int64_t bytes = executable->workspace_bytes();
      steps_.push_back({std::move(executable), bytes == 0 ? 0 : arena.take(bytes), copied_between(fused.steps[step])});
      arena.give_back(steps_.back().workspace, bytes);
    }
    for (int i = first; i <= step; ++i) steps_.back().writes_to_caller |= writes_to_any(fused.steps[i], is_callers);
    for (const int buffer : dying[step]) arena.give_back(offset_of(buffer), fused.buffer_bytes[buffer]);
  }
  arena_bytes_ = arena.size();
}

template <class RunStep>
void Sequence::for_each_step(std::vector<std::byte*>& addresses, const RunStep& run_step) const {
  for (const std::function<void()>& guard : guards_) guard();
  const Allocation arena = arena_bytes_ == 0 ? Allocation() : Allocation(arena_bytes_, device_);
  for (const std::int64_t offset : temporary_offsets_) addresses.push_back(arena.data() + offset);
  for (const PlannedStep& step : steps_) {
    // An update of part of a tensor starts with a copy of it all, which an update in place does not need.
    if (step.copied && addresses[step.copied->first] == addresses[step.copied->second]) continue;
    run_step(step, arena.data() + step.workspace);
  }
}

void Sequence::run(std::vector<std::byte*>& addresses) const {
  for_each_step(addresses, [&](const PlannedStep& step, std::byte* workspace) {
    step.executable->run(addresses.data(), workspace);
  });
}

void Sequence::run(std::vector<std::byte*>& addresses, const Checkpoint& checkpoint, bool& has_written) const {
  for_each_step(addresses, [&](const PlannedStep& step, std::byte* workspace) {
    if (&step != steps_.data()) checkpoint(has_written);
    has_written |= step.writes_to_caller;
    if (const auto* group = dynamic_cast<const StripedStep*>(step.executable.get())) {
      group->run_in_rounds(addresses.data(), [&] { checkpoint(has_written); });
    } else {
      step.executable->run(addresses.data(), workspace);
    }
  });
}

std::vector<KernelReport> Sequence::report(const BufferNamer& name) const {
  std::vector<KernelReport> reports;
  reports.reserve(steps_.size());
  for (const PlannedStep& step : steps_) {
    if (const auto* group = dynamic_cast<const StripedStep*>(step.executable.get())) {
      std::ranges::move(group->reports(name), std::back_inserter(reports));
    } else {
      reports.push_back(step.executable->report(name));
    }
  }
  return reports;
}

}  // namespace onefold
