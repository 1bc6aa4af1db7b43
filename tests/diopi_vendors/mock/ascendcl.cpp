// The part of AscendCL that the plug-in uses.

#include <cstdint>
#include <cstring>
#include <utility>

#include "chip.h"

namespace {

enum : int { success = 0, repeated_initialization = 100002, bad_allocation = 207001, kernel_failure = 507015 };
enum class Direction : int { host_to_host, host_to_device, device_to_host, device_to_device };

bool is_initialized = false;
int contexts[] = {0, 1};

}  // namespace

extern "C" {

int aclInit(const char* /*configuration*/) {
  return std::exchange(is_initialized, true) ? repeated_initialization : success;
}

const char* aclGetRecentErrMsg() { return mock::last_error(); }

int aclrtGetDeviceCount(std::uint32_t* count) {
  *count = mock::device_count();
  return success;
}

int aclrtSetDevice(std::int32_t device) {
  mock::insist(is_initialized, "aclInit must come first");
  mock::select(device);
  return success;
}

int aclrtSetDeviceSatMode(int mode) {
  mock::insist(mode == 1, "the device would saturate where a result is infinite");
  return success;
}

int aclrtGetCurrentContext(void** context) {
  *context = &contexts[mock::selected()];
  return success;
}

int aclrtSetCurrentContext(void* context) {
  mock::select(*static_cast<int*>(context));
  return success;
}

int aclrtCreateStream(void** stream) {
  *stream = mock::create_stream();
  return success;
}

int aclrtSynchronizeStream(void* stream) { return mock::wait(stream) ? success : kernel_failure; }

int aclrtMalloc(void** block, std::size_t bytes, int policy) {
  mock::insist(policy == 0, "the policy must be huge pages first");
  *block = mock::allocate(bytes);
  return *block != nullptr ? success : bad_allocation;
}

int aclrtFree(void* block) {
  mock::free(block);
  return success;
}

int aclrtMemcpy(void* to, std::size_t room, const void* from, std::size_t bytes, Direction direction) {
  mock::insist(bytes <= room, "the copy is longer than its destination");
  const bool to_device = direction == Direction::host_to_device || direction == Direction::device_to_device;
  const bool from_device = direction >= Direction::device_to_host;
  std::memcpy(to_device ? mock::reach(to, bytes) : to, from_device ? mock::reach(from, bytes) : from, bytes);
  return success;
}
}
