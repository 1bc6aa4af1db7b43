#include "runtime/arena.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/allocator.h"
#include "core/layout.h"
#include "onefold/error.h"

namespace onefold {
namespace {

constexpr std::int64_t least_bytes_to_repack = 32 << 20;
constexpr std::size_t most_lifetimes_to_repack = 256;  // it takes quadratic time

/// Gives each request the first gap that fits.
class ArenaPlanner {
 public:
  std::int64_t take(std::int64_t bytes);
  void give_back(std::int64_t offset, std::int64_t bytes);
  std::int64_t size() const { return size_; }

 private:
  std::map<std::int64_t, std::int64_t> gaps_;  ///< Length by offset.
  std::int64_t size_ = 0;
};

std::int64_t ArenaPlanner::take(std::int64_t bytes) {
  bytes = round_up(bytes, Allocation::alignment);
  // A gap at the end fits anything, since the arena can grow.
  const auto gap = std::ranges::find_if(
      gaps_, [&](const auto& entry) { return entry.second >= bytes || entry.first + entry.second == size_; });
  std::int64_t offset = size_;
  if (gap != gaps_.end()) {
    offset = gap->first;
    const std::int64_t left = gap->second - bytes;
    gaps_.erase(gap);
    if (left > 0) gaps_[offset + bytes] = left;
  }
  size_ = std::max(size_, offset + bytes);
  check(size_ < std::int64_t{1} << 61, ErrorKind::memory, "cannot allocate ", size_, " bytes");
  return offset;
}

void ArenaPlanner::give_back(std::int64_t offset, std::int64_t bytes) {
  if (bytes == 0) return;
  auto gap = gaps_.emplace(offset, round_up(bytes, Allocation::alignment)).first;
  if (gap != gaps_.begin() && std::prev(gap)->first + std::prev(gap)->second == offset) --gap;
  for (auto next = std::next(gap); next != gaps_.end() && gap->first + gap->second == next->first;
       next = gaps_.erase(next)) {
    gap->second += next->second;
  }
}

template <class Key>
std::vector<std::size_t> in_order_of(std::span<const Lifetime> lifetimes, const Key& key) {
  std::vector<std::size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(key(lifetimes[i]), i); });
  return order;
}

ArenaPlan in_order_of_steps(std::span<const Lifetime> lifetimes) {
  ArenaPlan plan{std::vector<std::int64_t>(lifetimes.size())};
  ArenaPlanner arena;
  const std::vector<std::size_t> deaths = in_order_of(lifetimes, [](const Lifetime& x) { return x.last; });
  auto dying = deaths.begin();
  for (const std::size_t i : in_order_of(lifetimes, [](const Lifetime& x) { return x.first; })) {
    for (; lifetimes[*dying].last < lifetimes[i].first; ++dying)
      arena.give_back(plan.offsets[*dying], lifetimes[*dying].bytes);
    plan.offsets[i] = arena.take(lifetimes[i].bytes);
  }
  plan.bytes = arena.size();
  return plan;
}

/// It leaves fewer gaps.
ArenaPlan largest_first(std::span<const Lifetime> lifetimes) {
  ArenaPlan plan{std::vector<std::int64_t>(lifetimes.size())};
  std::multimap<std::int64_t, Lifetime> placed;  // by offset
  for (const std::size_t i : in_order_of(lifetimes, [](const Lifetime& x) { return -x.bytes; })) {
    const auto [bytes, first, last] = lifetimes[i];
    std::int64_t offset = 0;
    for (const auto& [start, other] : placed) {
      if (start >= offset + bytes) break;
      if (other.first <= last && first <= other.last)
        offset = std::max(offset, round_up(start + other.bytes, Allocation::alignment));
    }
    placed.emplace(plan.offsets[i] = offset, lifetimes[i]);
    plan.bytes = std::max(plan.bytes, round_up(offset + bytes, Allocation::alignment));
  }
  return plan;
}

}  // namespace

ArenaPlan plan_arena(std::span<const Lifetime> lifetimes) {
  ArenaPlan plan = in_order_of_steps(lifetimes);
  if (plan.bytes < least_bytes_to_repack || lifetimes.size() > most_lifetimes_to_repack) return plan;
  ArenaPlan tighter = largest_first(lifetimes);
  return tighter.bytes < plan.bytes ? tighter : plan;
}

}  // namespace onefold
