#pragma once

#include <sys/mman.h>

namespace onefold {

/// Whether the system lets this process run code that it has written.
inline bool allows_generated_code() {
  static const bool allows = [] {
    void* page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return false;
    const bool is_executable = mprotect(page, 1, PROT_READ | PROT_EXEC) == 0;
    munmap(page, 1);
    return is_executable;
  }();
  return allows;
}

}  // namespace onefold
