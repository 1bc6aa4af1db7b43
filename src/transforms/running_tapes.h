#pragma once

#include <atomic>
#include <mutex>

#include "core/fork.h"
#include "onefold/tensor.h"

namespace onefold {

class Tape;

/// Lists a tape while it runs outside any trace. It sees only its own thread's calls, so others must leave its tensors.
class RunningTape {
 public:
  explicit RunningTape(const Tape& tape);
  RunningTape(const RunningTape&) = delete;
  RunningTape& operator=(const RunningTape&) = delete;
  ~RunningTape();

  static bool any() { return count_.load(std::memory_order_relaxed) > 0; }
  static bool is_watched_elsewhere(const Tensor& tensor);

  /// To hold while a tape adds to what it watches, which other threads read.
  static std::unique_lock<ForkSafeMutex> lock_for_watching();

 private:
  static inline std::atomic<int> count_ = 0;

  const Tape* tape_ = nullptr;
};

}  // namespace onefold
