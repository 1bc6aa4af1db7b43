#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/allocator.h"
#include "core/device_state.h"
#include "core/fork.h"

namespace onefold {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;
constexpr std::size_t most_cached = std::size_t{1} << 30;

std::size_t physical_memory() {
  static const std::size_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return bytes;
}

class HostDevice final : public DeviceState {
 public:
  static const HostDevice& instance() {
    static const auto* const device = new HostDevice;
    return *device;
  }

  void upload(std::byte* to, const void* from, std::size_t bytes) const override { std::memcpy(to, from, bytes); }
  void download(void* to, const std::byte* from, std::size_t bytes) const override { std::memcpy(to, from, bytes); }
  void synchronize() const override {}

  using DeviceState::cache;

 private:
  HostDevice() : DeviceState("cpu", std::min(most_cached, physical_memory() / 8)) {}

  std::byte* allocate(std::size_t size) const override {
    // The system may promise more than it has, and then kill the process that touches it.
    if (size > physical_memory()) return nullptr;
    void* data = nullptr;
    if (posix_memalign(&data, size >= huge_page ? huge_page : Allocation::alignment, size) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
    if (size >= huge_page) madvise(data, size, MADV_HUGEPAGE);
#endif
    return static_cast<std::byte*>(data);
  }

  void free(std::byte* block) const override { std::free(block); }
};

}  // namespace

const DeviceState& host_device() { return HostDevice::instance(); }

std::mutex& host_cache_mutex() { return HostDevice::instance().cache().mutex(); }

}  // namespace onefold
