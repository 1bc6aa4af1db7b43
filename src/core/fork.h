#pragma once

#include <mutex>

namespace onefold {

/// While one lives, a `fork` on another thread waits, so that no child inherits state that is half changed. They nest.
/// A new one waits for a `fork` that is pending, so the workers of a `parallel_for` must make none.
class ForkDelay {
 public:
  ForkDelay() { begin(); }
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay() { end(); }

  static void begin();
  static void end();
};

/// A mutex that a forked child finds unlocked. Run none of the user's code while holding it: that may need a lock, such
/// as Python's, which a thread that waits for this one holds.
class ForkSafeMutex {
 public:
  void lock() {
    ForkDelay::begin();
    mutex_.lock();
  }

  void unlock() {
    mutex_.unlock();
    ForkDelay::end();
  }

 private:
  std::mutex mutex_;
};

/// That of the host's freed blocks, which is held across a `fork`.
std::mutex& host_cache_mutex();

}  // namespace onefold
