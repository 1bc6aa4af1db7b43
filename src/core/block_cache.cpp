#include "core/block_cache.h"

#include <algorithm>
#include <bit>

#include "core/allocator.h"
#include "core/layout.h"

namespace onefold {

std::size_t BlockCache::block_size(std::size_t bytes) {
  return round_up(std::max(bytes, Allocation::alignment), std::max(std::bit_floor(bytes) / 4, Allocation::alignment));
}

std::byte* BlockCache::take(std::size_t size) {
  const std::lock_guard lock(mutex_);
  Bin& bin = bin_for(size);
  if (bin.blocks.empty()) return nullptr;
  std::byte* block = bin.blocks.back();
  bin.blocks.pop_back();
  bytes_ -= size;
  return block;
}

void BlockCache::put(std::byte* block, std::size_t size) {
  if (size > cap_) return free_(block);
  const std::lock_guard lock(mutex_);
  shrink_to(cap_ - size);
  bin_for(size).blocks.push_back(block);
  bytes_ += size;
}

void BlockCache::clear() {
  const std::lock_guard lock(mutex_);
  shrink_to(0);
}

std::size_t BlockCache::bytes() {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

BlockCache::Bin& BlockCache::bin_for(std::size_t size) {
  const auto top_bit = std::bit_width(size) - 1;
  Bin& bin = bins_[top_bit * 4 + (size >> (top_bit - 2) & 3)];
  bin.size = size;
  bin.last_use = ++clock_;
  return bin;
}

void BlockCache::shrink_to(std::size_t bytes) {
  const auto staleness = [](const Bin& bin) { return std::pair(bin.blocks.empty(), bin.last_use); };
  while (bytes_ > bytes) {
    Bin& stalest = *std::ranges::min_element(bins_, {}, staleness);
    std::byte* const block = stalest.blocks.back();
    stalest.blocks.pop_back();
    bytes_ -= stalest.size;
    // Freeing takes the device's lock, and a thread that holds that one may be emptying this cache.
    mutex_.unlock();
    free_(block);
    mutex_.lock();
  }
}

}  // namespace onefold
