#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "onefold/device.h"

namespace onefold {

std::string_view version();

/// The names of the devices that can run operators here.
std::vector<std::string> devices();

/// The CPU paths that this machine and build can run, fastest first: "avx512", "avx2", "portable".
std::vector<std::string> cpu_paths();
/// The path in use: the fastest, unless `ONEFOLD_CPU` or `set_cpu_path` names another.
std::string cpu_path();
void set_cpu_path(std::string_view path);

int get_num_threads();
/// Fused kernels give the same bits for any count.
void set_num_threads(int count);

/// Bytes that the allocator holds for reuse.
std::size_t cached_memory(Device device = {});
/// Returns those bytes to the system.
void release_cached_memory(Device device = {});

}  // namespace onefold
