// How ranges are shared among threads.

#include "runtime/parallel.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "support.h"

namespace onefold::testing {
namespace {

TEST(BalancedFor, DoesEachItemOnce) {
  for (const int threads : {1, 2, 3, 8}) {
    for (const int count : {0, 1, 2, 3, 9, 1000}) {
      std::vector<std::atomic<int>> visits(count);
      balanced_for(count, threads, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i) ++visits.at(i);
      });
      EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), count) << count << " items on " << threads << " threads";
    }
  }
}

TEST(BalancedFor, OthersTakeOverFromAThreadThatIsHeldUp) {
  std::atomic<int> team = 0;
  parallel_for(2, 2, [&](std::int64_t /*begin*/, std::int64_t /*end*/) { ++team; });
  if (team < 2) GTEST_SKIP() << "built without OpenMP";

  constexpr int count = 64;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  std::atomic<std::int64_t> done = 0;
  balanced_for(count, 2, [&](std::int64_t begin, std::int64_t end) {
    done += end - begin;
    if (begin > 0) return;
    while (done < count && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    EXPECT_EQ(done, count);
    EXPECT_LT(end, count / 2);
  });
}

}  // namespace
}  // namespace onefold::testing
