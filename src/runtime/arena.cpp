#include "runtime/arena.h"

#include <algorithm>

#include "core/allocator.h"
#include "core/layout.h"
#include "onefold/error.h"

namespace onefold {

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

}  // namespace onefold
