#include "support.h"

namespace onefold::testing {
namespace {

TEST(CompiledCalls, AViewOfAnArgumentStaysAView) {
  const Tensor x = zeros({2, 2});
  assign(compile([](const Tensor& a) { return matrix_transpose(a); })(x), 1);
  EXPECT_EQ(sum(x).item<float>(), 4);
}

template <class Drop>
void expect_checked(const Drop& drop) {
  const Tensor x = ones({4});
  EXPECT_THROW(drop(x, Tensor(0.75)), Error);
  EXPECT_EQ(sum(drop(x, Tensor(0.0))).template item<float>(), 4);
  EXPECT_EQ(sum(drop(x, Tensor(0.5))).template item<float>(), 0);
  EXPECT_THROW(drop(x, Tensor(0.75)), Error);
}

TEST(CompiledCalls, ATracedProbabilityIsChecked) {
  const auto drop = [](const Tensor& x, const Tensor& p) { return dropout(x, 2 * p, true, random::key(0)); };
  const Composite composite("drop", drop);
  expect_checked(composite);
  expect_checked(compile(drop));
  expect_checked(compile([&](const Tensor& x, const Tensor& p) { return composite(x, p); }));
}

}  // namespace
}  // namespace onefold::testing
