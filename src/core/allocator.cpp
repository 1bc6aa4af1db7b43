#include "core/allocator.h"

#include <utility>

#include "core/device_state.h"
#include "onefold/settings.h"

namespace onefold {

Allocation::Allocation(std::size_t bytes, Device device) : capacity_(BlockCache::block_size(bytes)), device_(device) {
  data_ = device.state().take(capacity_);
}

Allocation::Allocation(Allocation&& other) noexcept { *this = std::move(other); }

Allocation& Allocation::operator=(Allocation&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(capacity_, other.capacity_);
  std::swap(device_, other.device_);
  return *this;
}

void Allocation::give_back() { device_.state().give_back(data_, capacity_); }

std::size_t cached_memory(Device device) { return device.state().cached_bytes(); }

void release_cached_memory(Device device) { device.state().release_cached(); }

}  // namespace onefold
