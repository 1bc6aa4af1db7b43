#include "core/allocator.h"

#include <utility>

#include "core/device_state.h"
#include "onefold/settings.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace onefold {
namespace {

/// Tells ASan how much of a block may be used, since blocks are rounded up and stay allocated in the cache.
void mark_usable([[maybe_unused]] std::byte* block, [[maybe_unused]] std::size_t size,
                 [[maybe_unused]] std::size_t usable) {
#ifdef __SANITIZE_ADDRESS__
  ASAN_POISON_MEMORY_REGION(block, size);
  ASAN_UNPOISON_MEMORY_REGION(block, usable);
#endif
}

}  // namespace

Allocation::Allocation(std::size_t bytes, Device device) : capacity_(bytes), device_(device) {
  const std::size_t size = BlockCache::block_size(bytes);
  data_ = device.state().take(size);
  if (device.is_cpu()) mark_usable(data_, size, bytes);
}

Allocation::Allocation(Allocation&& other) noexcept { *this = std::move(other); }

Allocation& Allocation::operator=(Allocation&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(capacity_, other.capacity_);
  std::swap(device_, other.device_);
  return *this;
}

void Allocation::give_back() {
  const std::size_t size = BlockCache::block_size(capacity_);
  if (device_.is_cpu()) mark_usable(data_, size, 0);
  device_.state().give_back(data_, size);
}

std::size_t cached_memory(Device device) { return device.state().cached_bytes(); }

void release_cached_memory(Device device) { device.state().release_cached(); }

}  // namespace onefold
