// The part of the XPU runtime that the plug-in uses.

#include <cstdint>
#include <cstring>

#include "chip.h"

namespace {

enum : int { success = 0, no_memory = -705, kernel_failure = -707 };
enum class Direction : int { device_to_host, host_to_device, device_to_device };

}  // namespace

extern "C" {

const char* xpu_strerror(int /*code*/) { return mock::last_error(); }

int xpu_device_count(int* count) {
  *count = mock::device_count();
  return success;
}

int xpu_set_device(int device) {
  mock::select(device);
  return success;
}

int xpu_stream_create(void** stream) {
  *stream = mock::create_stream();
  return success;
}

int xpu_wait(void* stream) { return mock::wait(stream) ? success : kernel_failure; }

int xpu_malloc(void** block, std::uint64_t bytes, int kind) {
  mock::insist(kind == 0, "the kind must be main memory");
  *block = mock::allocate(bytes);
  return *block != nullptr ? success : no_memory;
}

int xpu_free(void* block) {
  mock::free(block);
  return success;
}

int xpu_memcpy(void* to, const void* from, std::uint64_t bytes, Direction direction) {
  std::memcpy(direction != Direction::device_to_host ? mock::reach(to, bytes) : to,
              direction != Direction::host_to_device ? mock::reach(from, bytes) : from, bytes);
  return success;
}
}
