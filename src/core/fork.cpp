#include "core/fork.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace onefold {
namespace {

std::atomic<int> delaying_threads = 0;
std::atomic<int> pending_forks = 0;
thread_local int own_delays = 0;

void wait_for_zero(const std::atomic<int>& count) {
  while (count != 0) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

void before_fork() {
  ++pending_forks;
  // A driver may start a program while we hold a lock, and the threads that wait for that lock would never finish.
  if (own_delays == 0) wait_for_zero(delaying_threads);
  // Workers allocate, so this lock cannot be a `ForkSafeMutex`. It comes last, since a delay may need it to end.
  host_cache_mutex().lock();
}

void in_parent() {
  host_cache_mutex().unlock();
  --pending_forks;
}

void in_child() {
  host_cache_mutex().unlock();
  pending_forks = 0;
  delaying_threads = own_delays == 0 ? 0 : 1;
}

[[maybe_unused]] const int fork_handlers = pthread_atfork(before_fork, in_parent, in_child);

}  // namespace

void ForkDelay::begin() {
  if (own_delays++ > 0) return;
  for (++delaying_threads; pending_forks != 0; ++delaying_threads) {
    --delaying_threads;
    wait_for_zero(pending_forks);
  }
}

void ForkDelay::end() {
  if (--own_delays == 0) --delaying_threads;
}

}  // namespace onefold
