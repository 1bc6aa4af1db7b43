#include "onefold/long_work.h"

#include "support.h"

namespace onefold::testing {
namespace {

struct Stopped {};

int calls_of_the_hook = 0;

class LongWorkTest : public ::testing::Test {
 protected:
  void TearDown() override { set_long_work_hook(nullptr); }

  const Tensor large = ones({1024, 1024});
};

TEST_F(LongWorkTest, ShortCallsAndUnhookedOnesPassTheHookBy) {
  calls_of_the_hook = 0;
  set_long_work_hook([](const LongWork& work) {
    ++calls_of_the_hook;
    work(nullptr);
  });
  EXPECT_EQ(sum(ones({8})).item<float>(), 8);
  EXPECT_EQ(calls_of_the_hook, 0);
  EXPECT_EQ(sum(large).item<float>(), 1 << 20);
  EXPECT_EQ(calls_of_the_hook, 1);
  const WithoutLongWorkHook unhooked;
  EXPECT_EQ(sum(large).item<float>(), 1 << 20);
  EXPECT_EQ(calls_of_the_hook, 1);
}

TEST_F(LongWorkTest, ACheckpointStopsTheWorkAndTheNextCallIsWhole) {
  const auto total = compile([](const Tensor& x) { return max(cumulative_sum(cumulative_sum(x, 0), 1)); });
  const LongWorkHook stop = [](const LongWork& work) {
    work([](bool has_written) {
      EXPECT_FALSE(has_written);
      throw Stopped();
    });
  };
  set_long_work_hook(stop);
  EXPECT_THROW(total(large), Stopped);
  EXPECT_EQ(set_long_work_hook(nullptr), stop);
  EXPECT_EQ(total(large).item<float>(), 1 << 20);
}

}  // namespace
}  // namespace onefold::testing
