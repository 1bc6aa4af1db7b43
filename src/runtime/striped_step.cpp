#include "runtime/striped_step.h"

#include <unordered_map>

#include "compiler/ir/cost.h"
#include "core/allocator.h"
#include "runtime/arena.h"
#include "runtime/parallel.h"

namespace onefold {
namespace {

constexpr std::int64_t cost_of_a_round = std::int64_t{1} << 30;  // for each thread

}  // namespace

StripedStep::StripedStep(const StepList& list, const Stripes& group, std::span<const BufferFacts> buffers,
                         const Backend& backend)
    : count_(group.count), buffer_count_(buffers.size()) {
  std::unordered_map<int, std::size_t> last_users;
  for (std::size_t i = 0; i < group.accesses.size(); ++i) {
    for (const StripeAccess& access : group.accesses[i]) last_users[access.buffer] = i;
  }
  ArenaPlanner arena;
  std::unordered_map<int, std::int64_t> offsets;
  for (std::size_t i = 0; i < group.accesses.size(); ++i) {
    const Step& step = list.steps[group.begin + i];
    Part& part = parts_.emplace_back(backend.compile(step, buffers));
    for (const StripeAccess& access : group.accesses[i]) {
      const bool is_local = list.buffers[access.buffer].is_local;
      if (is_local && !offsets.contains(access.buffer)) offsets[access.buffer] = arena.take(access.stride);
      part.places.push_back({access.buffer, is_local, is_local ? offsets[access.buffer] : access.stride});
    }
    const std::int64_t bytes = part.executable->workspace_bytes();
    if (bytes > 0) part.workspace = arena.take(bytes);
    arena.give_back(part.workspace, bytes);
    for (const StripeAccess& access : group.accesses[i]) {
      if (list.buffers[access.buffer].is_local && last_users[access.buffer] == i)
        arena.give_back(offsets[access.buffer], access.stride);
    }
    cost_ += cost_of(step);
  }
  arena_bytes_ = arena.size();
}

void StripedStep::run(std::byte* const* buffers, std::byte* /*workspace*/) const {
  run_stripes(buffers, 0, count_, threads());
}

void StripedStep::run_in_rounds(std::byte* const* buffers, const std::function<void()>& between) const {
  const int team = threads();
  const std::int64_t round = team * ceil_div(cost_of_a_round, std::max<std::int64_t>(cost_, 1));
  for (std::int64_t first = 0; first < count_; first += round) {
    if (first > 0) between();
    run_stripes(buffers, first, std::min(round, count_ - first), team);
  }
}

int StripedStep::threads() const {
  // Stripes that would leave many threads idle run in turn, if their steps are large enough to be shared instead.
  const int threads = threads_for(count_ * cost_);
  const bool is_balanced = 8 * count_ >= 7 * round_up(count_, threads);
  const bool shares_steps = !is_balanced && threads_for(cost_ / std::ssize(parts_) / 8) == threads;
  return shares_steps ? 1 : threads;
}

void StripedStep::run_stripes(std::byte* const* buffers, std::int64_t first, std::int64_t count, int threads) const {
  const auto work = [&](std::int64_t begin, std::int64_t end) {
    const Allocation arena = arena_bytes_ == 0 ? Allocation() : Allocation(arena_bytes_);
    const auto addresses = std::make_unique_for_overwrite<std::byte*[]>(buffer_count_);
    for (std::int64_t stripe = first + begin; stripe < first + end; ++stripe) {
      for (const Part& part : parts_) {
        for (const auto& [buffer, is_local, bytes] : part.places)
          addresses[buffer] = is_local ? arena.data() + bytes : buffers[buffer] + stripe * bytes;
        part.executable->run(addresses.get(), arena.data() + part.workspace);
      }
    }
  };
  parallel_for(count, threads, std::cref(work));
}

std::vector<KernelReport> StripedStep::reports(const BufferNamer& name) const {
  std::vector<KernelReport> reports;
  reports.reserve(parts_.size());
  for (const Part& part : parts_) {
    KernelReport& report = reports.emplace_back(part.executable->report(name));
    report.code += text("  in each of ", count_, " stripes\n");
  }
  return reports;
}

}  // namespace onefold
