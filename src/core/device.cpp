#include <ostream>
#include <utility>

#include "core/device_state.h"
#include "core/long_work.h"
#include "onefold/error.h"

namespace onefold {
namespace {

thread_local Device scoped_device;

}  // namespace

DeviceState::DeviceState(std::string name, std::size_t most_cached)
    : name_(std::move(name)), cache_(most_cached, [this](std::byte* block) { free(block); }) {}

std::byte* DeviceState::take(std::size_t size) const {
  std::byte* block = cache_.take(size);
  if (block == nullptr) block = allocate(size);
  if (block == nullptr) {
    release_cached();
    block = allocate(size);
  }
  check(block != nullptr, ErrorKind::memory, "cannot allocate ", size, " bytes on ", name_);
  return block;
}

const DeviceState& Device::state() const { return state_ != nullptr ? *state_ : host_device(); }
const std::string& Device::name() const { return state().name(); }
bool Device::has(DType dtype) const { return state().has(real_dtype(dtype)); }

std::ostream& operator<<(std::ostream& stream, Device device) { return stream << device.name(); }

Device default_device() { return scoped_device; }

DeviceScope::DeviceScope(Device device) : before_(std::exchange(scoped_device, device)) {}
DeviceScope::~DeviceScope() { scoped_device = before_; }

void synchronize(Device device) {
  if (!device.is_cpu()) wait_long([&] { device.state().synchronize(); });
}

}  // namespace onefold
