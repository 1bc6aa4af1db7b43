#include <complex>

#include "support.h"

namespace onefold::testing {
namespace {

using namespace std::complex_literals;
using Narrow = std::complex<float>;
using Wide = std::complex<double>;

TEST(Complex, HostNumbersTakeThePrecisionOfTheTensor) {
  const Tensor z = asarray({1.0F, 2.0F}) * (0.5 + 2i);
  EXPECT_EQ(z.dtype(), DType::complex64);
  EXPECT_EQ(z.to_vector<Narrow>(), (std::vector<Narrow>{{0.5F, 2}, {1, 4}}));
  EXPECT_EQ((asarray({1.0}) * 0.1i).item<Wide>(), 0.1i);
  const Tensor number = Tensor(0.1i) * 2;
  EXPECT_TRUE(number.is_number());
  EXPECT_EQ(number.item<Wide>(), 0.2i);
}

TEST(Complex, ReadingConvertsAsAstypeDoes) {
  const Tensor z = flip(asarray<Narrow>({{0, 0}, {0, 2}, {3, 0}}));
  EXPECT_EQ(z.to_vector<Wide>(), (std::vector<Wide>{3, 2i, 0}));
  EXPECT_EQ(z.to_vector<bool>(), (std::vector{true, true, false}));
  EXPECT_EQ(asarray({1, -2}).to_vector<Narrow>(), (std::vector<Narrow>{1, -2}));
  expect_error(ErrorKind::dtype, {"complex64", "imaginary"}, [&] { z.to_vector<float>(); });
}

TEST(Complex, BorrowedMemoryNeedsTheAlignmentOfAPart) {
  alignas(8) std::array<float, 6> memory{9, 1, 2, 3, 4, 9};
  const Tensor z = Tensor::borrow(&memory[1], {2}, DType::complex64);
  multiply(z, 1i, -1, into(z));
  EXPECT_EQ(memory, (std::array<float, 6>{9, -2, 1, -4, 3, 9}));
  expect_error(ErrorKind::value, {"aligned to 4"},
               [&] { Tensor::borrow(reinterpret_cast<char*>(memory.data()) + 2, {2}, DType::complex64); });
}

}  // namespace
}  // namespace onefold::testing
