// Work that is shared among threads, and calls from many at once. `./dev sanitize thread` runs these under TSan.

#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <mutex>
#include <thread>

#include "support.h"

namespace onefold::testing {
namespace {

constexpr int callers = 8;

/// Starts `work(thread)` on all of them together, and waits for it.
template <class Work>
void on_each_thread(const Work& work) {
  std::latch ready(callers);
  std::vector<std::jthread> threads(callers);
  for (int thread = 0; thread < callers; ++thread) {
    threads[thread] = std::jthread([&, thread] {
      ready.arrive_and_wait();
      work(thread);
    });
  }
}

std::vector<float> inexact_work(const Tensor& x) {
  return concat(Tensors{sum(x, 0), sum(softmax(x, -1), 1), reshape(linalg::vector_norm(x), {1})}).to_vector<float>();
}

TEST(Threads, GiveTheSameBitsForAnyCount) {
  const Tensor x = whole_numbers({700, 300}) / 7;
  const int before = get_num_threads();
  set_num_threads(1);
  const std::vector<float> alone = inexact_work(x);
  for (const int count : {2, 5}) {
    set_num_threads(count);
    EXPECT_EQ(inexact_work(x), alone);
  }
  set_num_threads(before);
  expect_error(ErrorKind::value, {"set_num_threads", "0"}, [] { set_num_threads(0); });
}

TEST(Threads, MayCallAtOnceAndAfterAFork) {
  const Tensor x = whole_numbers({300, 300}) / 7;
  const std::vector<float> want = inexact_work(x);
  on_each_thread([&](int /*thread*/) { EXPECT_EQ(inexact_work(x), want); });
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(inexact_work(x) == want ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Threads, AnErrorOnAnyOfThemReachesTheCaller) {
  const Tensor divisors = ones({200000}, DType::int32);
  assign(divisors, {-1}, 0);
  expect_error(ErrorKind::zero_division, {"floor_divide"}, [&] { floor_divide(divisors, divisors); });
}

TEST(Threads, ShareAFunctionWhoseTracesOverflowTheirCache) {
  const auto squares = compile([](const Tensor& x) { return sum(square(x)); });
  on_each_thread([&](int thread) {
    for (int turn = 0; turn < 100; ++turn) {
      const int size = 1 + (turn + 40 * thread) % 300;
      expect_near(grad(squares)(full({size}, 3.0)), std::vector<double>(size, 6));
    }
  });
}

TEST(Threads, MakeMoreKernelsThanTheirCacheHolds) {
  constexpr int steps = 13;
  constexpr int chains = 4400;
  on_each_thread([](int thread) {
    for (int choices = thread; choices < chains; choices += callers) {
      const auto chain = [&](auto x) {
        const auto start = x;
        for (int step = 0; step < steps; ++step) x = (choices >> step) % 2 == 0 ? x + start : start - x;
        return x;
      };
      ASSERT_EQ(compile([&](const Tensor& x) { return chain(x); })(ones({2})).to_vector<float>()[1], chain(1.0F));
    }
  });
}

TEST(Threads, FreeTheTensorsOfOthersWhileTheCacheIsEmptied) {
  std::mutex mutex;
  std::pair<Tensor, int> handed{zeros({1}), 0};
  on_each_thread([&](int thread) {
    for (int turn = 0; turn < 300; ++turn) {
      std::pair<Tensor, int> own{full({1 + turn % 10 * 100}, thread + turn), thread + turn};
      {
        const std::lock_guard lock(mutex);
        std::swap(own, handed);
      }
      if (turn % 50 == thread) release_cached_memory();
      expect_near(own.first, std::vector<double>(own.first.shape()[0], own.second));
    }
  });
}

TEST(Threads, WriteInPlaceWhileOthersRecordGradients) {
  on_each_thread([](int thread) {
    const Tensor x = full({4}, thread + 0.0);
    for (int turn = 0; turn < 100; ++turn) {
      const Tensor slopes = grad([](const Tensor& a) { return sum(a * a); })(x);
      expect_near(slopes, std::vector<double>(4, 2 * (thread + turn)));
      assign(x, x + 1);
    }
  });
}

TEST(Threads, AChildForkedWhileOthersFillTheCachesFindsThemUnlocked) {
  const auto work = [](int size) { return sum(ones({size}) * 2).item<float>() == 2.0F * static_cast<float>(size); };
  const std::jthread busy([&](const std::stop_token& stop) {
    for (int size = 1; !stop.stop_requested(); ++size) EXPECT_TRUE(work(size % 10000));
  });
  for (int turn = 0; turn < 30; ++turn) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(work(20000 + turn) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace onefold::testing
