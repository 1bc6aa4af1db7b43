#include "backends/gpu/cuda/memory.h"

#include <algorithm>

namespace onefold::cuda {

std::byte* Memory::allocate(std::size_t size) {
  std::byte* start = nullptr;
  const Status status = driver().MemAlloc(&start, size);
  if (status == Driver::out_of_memory) return nullptr;
  check_status(status, "cuMemAlloc");
  const std::lock_guard lock(mutex_);
  blocks_[start] = {start, size};
  return start;
}

void Memory::free(std::byte* block) noexcept {
  const ContextScope scope(context_);
  driver().CtxSynchronize();
  const std::lock_guard lock(mutex_);
  blocks_.erase(block);
  driver().MemFree(block);
}

std::byte* Memory::reuse(std::size_t size, const std::shared_ptr<Queue>& queue) {
  const auto is_own = [&](const std::shared_ptr<Queue>& user) { return user->id() == queue->id(); };
  const std::lock_guard lock(mutex_);
  std::vector<Block*>& bin = cached_[size];
  auto found = std::find_if(bin.rbegin(), bin.rend(), [&](Block* x) { return std::ranges::any_of(x->users, is_own); });
  if (found == bin.rend()) {
    found = std::find_if(bin.rbegin(), bin.rend(),
                         [](Block* x) { return std::ranges::all_of(x->users, &Queue::is_finished); });
  }
  if (found == bin.rend()) return nullptr;
  Block& block = **found;
  if (block.is_lent) check_status(driver().CtxSynchronize(), "cuCtxSynchronize");
  for (const std::shared_ptr<Queue>& user : block.users) {
    if (!is_own(user)) user->precede(queue->stream());
  }
  block.is_lent = false;
  block.users.assign(1, queue);
  bin.erase(std::next(found).base());
  cached_bytes_ -= size;
  return block.start;
}

void Memory::give_back(std::byte* block) {
  std::unique_lock lock(mutex_);
  Block& given = *block_at(block);
  if (given.size > most_cached_) {
    lock.unlock();
    return free(block);
  }
  // Freeing waits for the device, so it is done seldom and all at once.
  if (cached_bytes_ + given.size > most_cached_) free_cached();
  cached_[given.size].push_back(&given);
  cached_bytes_ += given.size;
}

std::size_t Memory::cached_bytes() {
  const std::lock_guard lock(mutex_);
  return cached_bytes_;
}

void Memory::release_cached() {
  const std::lock_guard lock(mutex_);
  free_cached();
}

void Memory::use(std::span<const std::byte* const> addresses, const std::shared_ptr<Queue>& queue) {
  const std::lock_guard lock(mutex_);
  for (const std::byte* address : addresses) {
    Block* block = block_at(address);
    if (block == nullptr) continue;
    const auto own = std::ranges::find(block->users, queue->id(), &Queue::id);
    if (own != block->users.end()) {
      *own = queue;  // that of an earlier scope on the same stream would miss the new work
      continue;
    }
    std::erase_if(block->users, [](const auto& user) { return user->is_closed() && user->is_finished(); });
    for (const std::shared_ptr<Queue>& user : block->users) user->precede(queue->stream());
    block->users.push_back(queue);
  }
}

void Memory::lend(const std::byte* address, std::optional<Stream> consumer) {
  const std::lock_guard lock(mutex_);
  Block* block = block_at(address);
  if (block == nullptr) return;
  block->is_lent = true;
  if (!consumer) return;
  for (const std::shared_ptr<Queue>& user : block->users) user->precede(*consumer);
}

Memory::Block* Memory::block_at(const std::byte* address) {
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return nullptr;
  Block& block = std::prev(after)->second;
  return address < block.start + block.size ? &block : nullptr;
}

void Memory::free_cached() {
  const ContextScope scope(context_);
  driver().CtxSynchronize();
  for (const auto& [size, bin] : cached_) {
    for (const Block* block : bin) driver().MemFree(blocks_.extract(block->start).mapped().start);
  }
  cached_.clear();
  cached_bytes_ = 0;
}

}  // namespace onefold::cuda
