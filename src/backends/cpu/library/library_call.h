#pragma once

#include <mutex>
#include <optional>

#include "core/fork.h"

namespace onefold {

/// Lives on the thread that runs a step, around that step's calls of OpenBLAS or oneDNN. A `fork` waits for it: both
/// have locks of their own, and OpenBLAS gives up its threads' buffers at a fork, in the parent too.
class LibraryCall {
 public:
  /// OpenBLAS keeps one count of threads for the process, and frees buffers when that falls. So the calls that use
  /// several of its threads take turns.
  explicit LibraryCall(bool uses_blas_threads) {
    static constinit std::mutex blas_threads;
    if (uses_blas_threads) turn_.emplace(blas_threads);
  }

 private:
  ForkDelay delay_;
  std::optional<std::lock_guard<std::mutex>> turn_;
};

}  // namespace onefold
