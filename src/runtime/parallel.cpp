#include "runtime/parallel.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <vector>

#include "core/per_thread.h"
#include "onefold/error.h"
#include "onefold/settings.h"

#ifdef _OPENMP
#include <omp.h>
#else
namespace {
int omp_get_max_threads() { return 1; }
int omp_get_num_threads() { return 1; }
int omp_get_thread_num() { return 0; }
int omp_in_parallel() { return 0; }
void omp_set_num_threads(int /*count*/) {}
}  // namespace
#endif

namespace onefold {
namespace {

constexpr std::int64_t least_cost_per_thread = 60000;  // a few microseconds, which waking a thread can take
constexpr int most_threads = 1024;

std::atomic<int> thread_count = omp_get_max_threads();

// OpenMP's threads do not survive fork, and a child that waits for them hangs.
std::atomic<bool> is_forked_child = false;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });

/// What is left of one thread's range. Its owner takes from the front and others from the back, so that from call to
/// call most items stay with the core that has them in its cache.
class alignas(128) Share {
 public:
  struct alignas(8) Range {
    std::int32_t begin, end;
  };

  void assign(std::int64_t begin, std::int64_t end) {
    left_.store({static_cast<std::int32_t>(begin), static_cast<std::int32_t>(end)}, std::memory_order_relaxed);
  }

  /// A quarter of it. The range is empty once nothing is left.
  Range take(bool is_owner) {
    Range left = left_.load(std::memory_order_relaxed);
    while (left.begin < left.end) {
      const std::int32_t size = std::max((left.end - left.begin) / 4, 1);
      const std::int32_t cut = is_owner ? left.begin + size : left.end - size;
      const Range front{left.begin, cut};
      const Range back{cut, left.end};
      if (left_.compare_exchange_weak(left, is_owner ? back : front, std::memory_order_relaxed))
        return is_owner ? front : back;
    }
    return left;
  }

 private:
  std::atomic<Range> left_;
};

}  // namespace

int get_num_threads() { return thread_count; }

void set_num_threads(int count) {
  check(count >= 1 && count <= most_threads, ErrorKind::value, "set_num_threads: the count must lie in [1, ",
        most_threads, "], got ", count);
  thread_count = count;
}

int threads_for(std::int64_t cost) {
  if (cost < 2 * least_cost_per_thread || is_forked_child || omp_in_parallel() != 0) return 1;
  return static_cast<int>(std::min<std::int64_t>(thread_count, cost / least_cost_per_thread));
}

void parallel_for(std::int64_t count, int threads, const std::function<void(std::int64_t, std::int64_t)>& work) {
  if (threads <= 1 || count <= 1) return work(0, count);
  std::exception_ptr failure;
  std::int64_t failed_at = count;
  // The team keeps one size, as OpenMP ends and restarts threads whenever that changes.
#pragma omp parallel num_threads(std::max(threads, thread_count.load()))
  {
    const std::int64_t parts = std::min(threads, omp_get_num_threads());
    const std::int64_t part = omp_get_thread_num();
    const std::int64_t begin = count * part / parts;
    const std::int64_t end = count * (part + 1) / parts;
    try {
      if (part < parts && begin < end) work(begin, end);
    } catch (...) {
#pragma omp critical(onefold_failure)
      if (begin < failed_at) {
        failed_at = begin;
        failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void balanced_for(std::int64_t count, int threads, const std::function<void(std::int64_t, std::int64_t)>& work) {
  // Taking over costs about a microsecond, which two items to a thread do not repay.
  if (threads <= 1 || count <= 2 * threads || count > INT32_MAX) return parallel_for(count, threads, work);
  constexpr int most_helped = 3;                    // looking at each of many others would cost more than it gains
  auto& shares = per_thread<std::vector<Share>>();  // so that a launch allocates nothing
  if (std::ssize(shares) < threads) shares = std::vector<Share>(threads);
  for (int part = 0; part < threads; ++part) shares[part].assign(count * part / threads, count * (part + 1) / threads);
  const auto finish_and_help = [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t part = first; part < last + std::min(most_helped, threads - 1); ++part) {
      Share& share = shares[part % threads];
      for (Share::Range range; range = share.take(part < last), range.begin < range.end;) work(range.begin, range.end);
    }
  };
  parallel_for(threads, threads, std::cref(finish_and_help));
}

LibraryThreads::LibraryThreads(int threads) : before_(omp_get_max_threads()) { omp_set_num_threads(threads); }

LibraryThreads::~LibraryThreads() { omp_set_num_threads(before_); }

}  // namespace onefold
