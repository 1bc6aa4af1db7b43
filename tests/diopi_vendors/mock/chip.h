// What a mock runtime stands on: two devices with a stream each. A misuse aborts the process, and says what it was.
//
// The host cannot read a device's addresses. Work runs only when its stream is waited for, and neither a copy nor a
// free waits, so whatever is done too early shows.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace mock {

void insist(bool holds, const std::string& rule);

/// Two, or `MOCK_DEVICE_COUNT`.
int device_count();
/// For this thread. All that follows works on that device.
void select(int device);
int selected();

/// Null beyond the capacity.
void* allocate(std::size_t bytes);
void free(void* block);
/// Where the host finds these bytes, which must lie in one live block.
void* reach(const void* address, std::size_t bytes);

void* create_stream();
/// `work` returns its error, or nothing. It runs on a thread of the chip's.
void enqueue(void* stream, std::function<std::string()> work);
/// Whether all the work succeeded. If not, `last_error` says why.
bool wait(void* stream);
const char* last_error();

}  // namespace mock

// For tests, of the selected device.
extern "C" {
std::size_t mock_bytes_in_use();
void mock_set_capacity(std::size_t bytes);
}
