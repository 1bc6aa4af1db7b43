#include "runtime/sequence.h"

#include "runtime/arena.h"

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

}  // namespace

std::vector<Lifetime> lifetimes_of(const Fused& fused) {
  std::vector<Lifetime> lifetimes(fused.buffer_bytes.size());
  for (int step = 0; step < std::ssize(fused.steps); ++step) {
    for_each_buffer(fused.steps[step], [&](int buffer, bool writes) {
      Lifetime& lifetime = lifetimes[buffer];
      (writes ? lifetime.last_write : lifetime.last_read) = step;
      if (lifetime.first_write == absent) lifetime.first_write = lifetime.last_write;
    });
  }
  return lifetimes;
}

Sequence::Sequence(const Fused& fused, std::vector<BufferFacts> buffers, Device device) : device_(device) {
  const auto first_temporary = static_cast<int>(buffers.size());
  const std::vector<Lifetime> lifetimes = lifetimes_of(fused);
  std::vector<std::vector<int>> born(fused.steps.size());
  std::vector<std::vector<int>> dying(fused.steps.size());
  for (int buffer = first_temporary; buffer < std::ssize(lifetimes); ++buffer) {
    buffers.push_back({fused.buffer_bytes[buffer]});
    if (lifetimes[buffer].first_write == absent) continue;
    born[lifetimes[buffer].first_write].push_back(buffer);
    dying[std::max(lifetimes[buffer].last_read, lifetimes[buffer].last_write)].push_back(buffer);
  }
  temporary_offsets_.resize(lifetimes.size() - first_temporary);
  const auto offset_of = [&](int buffer) -> std::int64_t& { return temporary_offsets_[buffer - first_temporary]; };
  ArenaPlanner arena;
  for (std::size_t step = 0; step < fused.steps.size(); ++step) {
    for (const int buffer : born[step]) offset_of(buffer) = arena.take(fused.buffer_bytes[buffer]);
    std::unique_ptr<Executable> executable = backend_for(device).compile(fused.steps[step], buffers);
    if (std::function<void()> guard = executable->guard()) guards_.push_back(std::move(guard));
    const std::int64_t bytes = executable->workspace_bytes();
    steps_.push_back({std::move(executable), bytes == 0 ? 0 : arena.take(bytes), copied_between(fused.steps[step])});
    arena.give_back(steps_.back().workspace, bytes);
    for (const int buffer : dying[step]) arena.give_back(offset_of(buffer), fused.buffer_bytes[buffer]);
  }
  arena_bytes_ = arena.size();
}

void Sequence::run(std::vector<std::byte*>& addresses) const {
  for (const std::function<void()>& guard : guards_) guard();
  const Allocation arena = arena_bytes_ == 0 ? Allocation() : Allocation(arena_bytes_, device_);
  for (const std::int64_t offset : temporary_offsets_) addresses.push_back(arena.data() + offset);
  for (const auto& [executable, workspace, copied] : steps_) {
    // An update of part of a tensor starts with a copy of it all, which an update in place does not need.
    if (copied && addresses[copied->first] == addresses[copied->second]) continue;
    executable->run(addresses.data(), arena.data() + workspace);
  }
}

std::vector<KernelReport> Sequence::report(const BufferNamer& name) const {
  std::vector<KernelReport> reports;
  reports.reserve(steps_.size());
  for (const PlannedStep& step : steps_) reports.push_back(step.executable->report(name));
  return reports;
}

}  // namespace onefold
