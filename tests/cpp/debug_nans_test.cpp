#include <gtest/gtest.h>

#include "onefold/onefold.h"
#include "onefold/profile.h"

namespace onefold {
namespace {

TEST(DebugNans, NamesTheOperatorAndTheLineOfAScope) {
  const auto function = compile([](const Tensor& x) {
    const SourceLineScope at("model.cpp", 7);
    return exp(log(x));
  });
  const Tensor x = asarray({-1.0});
  try {
    const DebugNans searching;
    function(x);
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::nan);
    EXPECT_STREQ(error.what(), "log: it made a NaN in its float64[1] result (at model.cpp:7)");
  }
  EXPECT_TRUE(isnan(function(x)).item<bool>());
}

}  // namespace
}  // namespace onefold
