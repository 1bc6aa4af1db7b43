#include "support.h"

namespace onefold::testing {
namespace {

TEST(Borrow, SharesTheCallersStridedMemory) {
  std::array<float, 6> memory{0, 1, 2, 3, 4, 5};
  const Tensor transposed = Tensor::borrow(memory.data(), {3, 2}, DType::float32, {.strides = Dims{1, 3}});
  expect_near(transposed, {0, 3, 1, 4, 2, 5});
  multiply(transposed, asarray({10.0F, 100.0F}), -1, into(transposed));
  EXPECT_EQ(memory, (std::array<float, 6>{0, 10, 20, 300, 400, 500}));
}

TEST(Borrow, ReleasesAfterTheLastView) {
  std::array<float, 4> memory{};
  int releases = 0;
  Tensor view = flip(Tensor::borrow(memory.data(), {4}, DType::float32, {.release = [&] { ++releases; }}));
  EXPECT_EQ(releases, 0);
  view = Tensor();
  EXPECT_EQ(releases, 1);
}

TEST(Borrow, RefusesWhatItCannotUse) {
  std::array<float, 4> memory{};
  void* data = memory.data();
  expect_error(ErrorKind::value, {"borrow", "null"}, [] { Tensor::borrow(nullptr, {2}, DType::float32); });
  expect_error(ErrorKind::value, {"aligned to 4"},
               [&] { Tensor::borrow(static_cast<char*>(data) + 1, {2}, DType::float32); });
  expect_error(ErrorKind::shape, {"[-2]"}, [&] { Tensor::borrow(data, {-2}, DType::float32); });
  Tensor fixed = Tensor::borrow(data, {4}, DType::float32, {.read_only = true});
  expect_error(ErrorKind::value, {"add", "read-only"}, [&] { fixed += 1; });
}

TEST(Out, MayOverlapAnInputInAnyWay) {
  const Tensor x = asarray({1.0F, 2.0F, 3.0F, 4.0F});
  add(x, flip(x), -1, into(x));
  expect_near(x, {5, 5, 5, 5});
  const Tensor y = asarray({1.0F, 2.0F, 3.0F, 4.0F});
  multiply(index(y, {Slice{.stop = 3}}), 2, -1, into(index(y, {Slice{.start = 1}})));
  expect_near(y, {1, 2, 4, 6});
  const Tensor square = reshape(asarray({1.0F, 2.0F, 3.0F, 4.0F}), {2, 2});
  matmul(square, square, into(square));
  expect_near(square, {7, 10, 15, 22});
}

TEST(Out, IsCheckedAndUnchangedAfterAnError) {
  const Tensor x = asarray({8, 6, 4});
  expect_error(ErrorKind::zero_division, {"floor_divide"}, [&] { floor_divide(x, asarray({2, 2, 0}), -1, into(x)); });
  expect_error(ErrorKind::dtype, {"divide", "float32", "int32"}, [&] { divide(x, 2, -1, into(x)); });
  expect_error(ErrorKind::shape, {"add", "[2, 3]", "[3]"}, [&] { add(x, zeros({2, 3}, DType::int32), -1, into(x)); });
  expect_error(ErrorKind::value, {"overlap itself"}, [&] { add(x, 1, -1, into(broadcast_to(index(x, {0}), {3}))); });
  expect_near(x, {8, 6, 4});
}

TEST(Limits, AreErrorsAfterWhichTheLibraryWorks) {
  expect_error(ErrorKind::shape, {"2^56"}, [] { zeros({1L << 40, 1L << 40}); });
  expect_error(ErrorKind::memory, {"cannot allocate"}, [] { zeros({1L << 50}); });
  expect_error(ErrorKind::shape, {"12 axes"}, [] { expand_dims(zeros(Dims::filled(max_rank, 1)), 0); });
  expect_error(ErrorKind::value, {"undefined"}, [] { exp(Tensor()); });
  expect_error(ErrorKind::value, {"set_cpu_path", "portable", "sse"}, [] { set_cpu_path("sse"); });
  expect_near(ones({2}) + 1, {2, 2});
}

TEST(Allocator, ReusesMemoryUntilItIsReleased) {
  release_cached_memory();
  const void* first = Tensor::allocate({1 << 20}, DType::float32).data();
  EXPECT_EQ(cached_memory(), 4U << 20);
  EXPECT_EQ(Tensor::allocate({(1 << 20) - 5}, DType::int32).data(), first);
  release_cached_memory();
  EXPECT_EQ(cached_memory(), 0U);
}

TEST(Allocator, HoldsAtMostAGibibyte) {
  Tensors blocks;
  for (int i = 0; i < 12; ++i) blocks.push_back(Tensor::allocate({100 << 20}, DType::uint8));
  blocks.clear();
  EXPECT_GT(cached_memory(), 0U);
  EXPECT_LE(cached_memory(), 1U << 30);
  release_cached_memory();
}

}  // namespace
}  // namespace onefold::testing
