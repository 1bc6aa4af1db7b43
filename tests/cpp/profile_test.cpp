#include "onefold/profile.h"

#include <thread>

#include "support.h"

namespace onefold::testing {
namespace {

TEST(Profile, CountsEachCallUntilItStops) {
  const Tensor x = ones({100});
  negative(x);
  Profile profile;
  int line = 0;
  for (int i = 0; i < 3; ++i) {
    const SourceLineScope here;
    line = __LINE__ - 1;
    negative(x);
  }
  profile.stop();
  negative(x);
  const std::vector<ProfileRow> rows = profile.rows();
  ASSERT_EQ(rows.size(), 1);
  EXPECT_EQ(text(rows[0].operators, ' ', rows[0].calls, ' ', rows[0].bytes, ' ', rows[0].flops), "negative 3 2400 300");
  EXPECT_TRUE(rows[0].source.file.ends_with("profile_test.cpp"));
  EXPECT_EQ(rows[0].source.line, line);
  EXPECT_NE(text(profile).find(text("profile_test.cpp:", line)), std::string::npos);
}

TEST(Profile, TellsThreadsApart) {
  const Tensor x = ones({100});
  const Profile profile;
  const auto work = [&] {
    for (int i = 0; i < 50; ++i) abs(x);
  };
  std::thread other(work);
  work();
  other.join();
  const std::vector<KernelRun> runs = profile.runs();
  EXPECT_EQ(std::ranges::count(runs, 0, &KernelRun::thread), 50);
  EXPECT_EQ(std::ranges::count(runs, 1, &KernelRun::thread), 50);
  EXPECT_EQ(profile.rows().at(0).calls, 100);
}

}  // namespace
}  // namespace onefold::testing
