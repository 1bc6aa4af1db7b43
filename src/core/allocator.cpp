#include "core/allocator.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

#include "core/layout.h"
#include "onefold/error.h"
#include "onefold/settings.h"

namespace onefold {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;
constexpr std::size_t most_cached = std::size_t{1} << 30;

/// Four sizes to each doubling, so at most a fifth of a block is unused.
std::size_t block_size(std::size_t bytes) {
  return round_up(std::max(bytes, Allocation::alignment), std::max(std::bit_floor(bytes) / 4, Allocation::alignment));
}

std::size_t physical_memory() {
  static const std::size_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return bytes;
}

std::byte* allocate_from_system(std::size_t bytes) {
  void* data = nullptr;
  if (posix_memalign(&data, bytes >= huge_page ? huge_page : Allocation::alignment, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  if (bytes >= huge_page) madvise(data, bytes, MADV_HUGEPAGE);
#endif
  return static_cast<std::byte*>(data);
}

/// Freed blocks by size. Fresh pages cost several times more to write than reused ones.
class BlockCache {
 public:
  /// Never destroyed, since tensors may outlive any static.
  static BlockCache& instance() {
    static auto* const cache = new BlockCache;
    return *cache;
  }

  std::byte* take(std::size_t size) {
    const std::lock_guard lock(mutex_);
    Bin& bin = bin_for(size);
    if (bin.blocks.empty()) return nullptr;
    std::byte* block = bin.blocks.back();
    bin.blocks.pop_back();
    bytes_ -= size;
    return block;
  }

  void put(std::byte* block, std::size_t size) {
    if (size > cap_) return std::free(block);
    const std::lock_guard lock(mutex_);
    shrink_to(cap_ - size);
    Bin& bin = bin_for(size);
    bin.blocks.push_back(block);
    bytes_ += size;
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    shrink_to(0);
  }

  std::size_t bytes() {
    const std::lock_guard lock(mutex_);
    return bytes_;
  }

 private:
  struct Bin {
    std::vector<std::byte*> blocks;
    std::size_t size = 0;
    std::uint64_t last_use = 0;
  };

  BlockCache() {
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  Bin& bin_for(std::size_t size) {
    const auto top_bit = std::bit_width(size) - 1;
    Bin& bin = bins_[top_bit * 4 + (size >> (top_bit - 2) & 3)];
    bin.size = size;
    bin.last_use = ++clock_;
    return bin;
  }

  void shrink_to(std::size_t bytes) {
    while (bytes_ > bytes) {
      Bin& stalest = *std::ranges::min_element(
          bins_, {}, [](const Bin& bin) { return std::pair(bin.blocks.empty(), bin.last_use); });
      std::free(stalest.blocks.back());
      stalest.blocks.pop_back();
      bytes_ -= stalest.size;
    }
  }

  const std::size_t cap_ = std::min(most_cached, physical_memory() / 8);
  std::mutex mutex_;
  std::array<Bin, 256> bins_;
  std::size_t bytes_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace

Allocation::Allocation(std::size_t bytes) : capacity_(block_size(bytes)) {
  // The system may promise more than it has, and then kill the process that touches it.
  check(bytes <= physical_memory(), ErrorKind::memory, "cannot allocate ", bytes, " bytes: the machine has ",
        physical_memory());
  data_ = BlockCache::instance().take(capacity_);
  if (data_ == nullptr) data_ = allocate_from_system(capacity_);
  if (data_ == nullptr) {
    release_cached_memory();
    data_ = allocate_from_system(capacity_);
  }
  check(data_ != nullptr, ErrorKind::memory, "cannot allocate ", bytes, " bytes");
}

Allocation::Allocation(Allocation&& other) noexcept { *this = std::move(other); }

Allocation& Allocation::operator=(Allocation&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(capacity_, other.capacity_);
  return *this;
}

void Allocation::give_back() { BlockCache::instance().put(data_, capacity_); }

std::size_t cached_memory() { return BlockCache::instance().bytes(); }

void release_cached_memory() { BlockCache::instance().clear(); }

}  // namespace onefold
