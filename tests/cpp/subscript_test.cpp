#include <gtest/gtest.h>

#include <type_traits>

#include "onefold/onefold.h"

namespace onefold {
namespace {

using Values = std::vector<std::int64_t>;

Tensor matrix() { return reshape(arange(6), {2, 3}); }
Values values_of(const Tensor& x) { return x.to_vector<std::int64_t>(); }

static_assert(!std::is_assignable_v<decltype(matrix()[0]), Tensor>, "it would write nothing");

TEST(Subscript, TakesEachKindOfIndex) {
  const Tensor x = matrix();
  const std::size_t row = 1;
  EXPECT_EQ(x[0][-1].item<int>(), 2);
  EXPECT_EQ(values_of(x[row]), (Values{3, 4, 5}));
  EXPECT_EQ(values_of(x[Slice{.step = -1}]), (Values{3, 4, 5, 0, 1, 2}));
  EXPECT_EQ(values_of(x[{1, 2}]), (Values{5}));
  EXPECT_EQ(values_of(x[{Ellipsis{}, asarray({2, 0})}]), (Values{2, 0, 5, 3}));
  EXPECT_EQ(values_of(x[x > 3]), (Values{4, 5}));
  EXPECT_EQ((x[{NewAxis{}, Slice{}, 0}].shape()), (Dims{1, 2}));
  EXPECT_THROW(x[2], Error);
}

TEST(Subscript, GivesAViewThatTakesWritesAndGradients) {
  const Tensor x = matrix();
  assign(x[{Slice{}, 1}], 9);
  EXPECT_EQ(values_of(x), (Values{0, 9, 2, 3, 9, 5}));
  const auto last_square = [](const Tensor& y) { return square(y[-1]); };
  EXPECT_EQ(values_of(compile(grad(last_square))(asarray({1.0, 4.0}))), (Values{0, 8}));
}

TEST(Printing, ShowsValuesAndDtype) {
  EXPECT_EQ(text(matrix()), "Tensor([[0, 1, 2],\n        [3, 4, 5]], dtype=int64)");
  EXPECT_EQ(text(asarray({0.1F, -20.25F})), "Tensor([  0.1 , -20.25], dtype=float32)");
  EXPECT_EQ(text(Tensor()), "Tensor()");
}

}  // namespace
}  // namespace onefold
