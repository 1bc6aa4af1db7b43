#pragma once

#include <cstdint>
#include <functional>

namespace onefold {

/// How many threads to use for work that costs this many additions. It is 1 inside parallel work and after `fork`.
int threads_for(std::int64_t cost);

/// Runs `work(begin, end)` over [0, count), in one range for each thread. An exception reaches the caller.
void parallel_for(std::int64_t count, int threads, const std::function<void(std::int64_t, std::int64_t)>& work);

/// The same, but a thread that has finished its range takes over parts of others', so `work` gets many short ranges.
/// Which of several exceptions reaches the caller may vary. `work` must not call it again with several threads.
void balanced_for(std::int64_t count, int threads, const std::function<void(std::int64_t, std::int64_t)>& work);

/// Limits the threads of OpenMP libraries that this thread calls while it lives.
class LibraryThreads {
 public:
  explicit LibraryThreads(int threads);
  LibraryThreads(const LibraryThreads&) = delete;
  LibraryThreads& operator=(const LibraryThreads&) = delete;
  ~LibraryThreads();

 private:
  int before_;
};

}  // namespace onefold
