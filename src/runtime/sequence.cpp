#include "runtime/sequence.h"

#include "runtime/arena.h"

namespace onefold {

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
    steps_.push_back({std::move(executable), bytes == 0 ? 0 : arena.take(bytes)});
    arena.give_back(steps_.back().workspace, bytes);
    for (const int buffer : dying[step]) arena.give_back(offset_of(buffer), fused.buffer_bytes[buffer]);
  }
  arena_bytes_ = arena.size();
}

void Sequence::run(std::vector<std::byte*>& addresses) const {
  for (const std::function<void()>& guard : guards_) guard();
  const Allocation arena = arena_bytes_ == 0 ? Allocation() : Allocation(arena_bytes_, device_);
  for (const std::int64_t offset : temporary_offsets_) addresses.push_back(arena.data() + offset);
  for (const PlannedStep& step : steps_) step.executable->run(addresses.data(), arena.data() + step.workspace);
}

std::vector<KernelReport> Sequence::report(const BufferNamer& name) const {
  std::vector<KernelReport> reports;
  for (const PlannedStep& step : steps_) reports.push_back(step.executable->report(name));
  return reports;
}

}  // namespace onefold
