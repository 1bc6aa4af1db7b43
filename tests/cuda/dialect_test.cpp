// The CUDA dialect, with its warp shuffles, run by threads of the host against the CPU. It needs MOCK_CUDA_EMULATE=1.

#include "../cpp/support.h"

namespace onefold::testing {
namespace {

void expect_as_on_cpu(const Function& work, const Tensor& input, const std::string& schedule) {
  SCOPED_TRACE(text(schedule, ' ', input.shape()));
  const Tensors moved{to_device(input, Device("cuda"))};
  const Tensors want = compile(work)(Tensors{input});
  const Tensors got = compile(work)(moved);
  for (std::size_t i = 0; i < want.size(); ++i) expect_near(got[i], want[i].to_vector<double>());
  EXPECT_EQ(explain(work, moved).kernels.front().schedule, schedule);
}

Function shifted_sums(int axis) {
  return [axis](const Tensors& x) {
    const Tensor shifted = x[0] - max(x[0], axis, true);
    return Tensors{shifted, sum(shifted, axis)};
  };
}

TEST(CudaDialect, ReducesRowsByPartsOfAWarpByWarpsAndByBlocks) {
  for (const Dims& shape : {Dims{70, 3}, Dims{9, 128}, Dims{2, 771}, Dims{2, 2051}}) {
    expect_as_on_cpu(shifted_sums(1), whole_numbers(shape), "row");
  }
}

TEST(CudaDialect, ReducesColumnsAndSplitRows) {
  expect_as_on_cpu(shifted_sums(0), whole_numbers({9, 45}), "column");
  expect_as_on_cpu(shifted_sums(0), whole_numbers({16384 + 37}), "split");
}

TEST(CudaDialect, ShufflesEachWidthOfElement) {
  const auto many = [](const Tensors& in) {
    const Tensor& x = in[0];
    return Tensors{any(x > 7, 1),
                   argmax(x, 1),
                   max(astype(x, DType::int8), 1),
                   sum(astype(x, DType::float16), 1),
                   min(astype(x, DType::bfloat16), 1),
                   sum(astype(x, DType::int64) * (1LL << 33), 1)};
  };
  expect_as_on_cpu(many, whole_numbers({2, 600}), "row");
}

TEST(CudaDialect, RaisesAnErrorAtTheNextSynchronisation) {
  const Device gpu("cuda");
  const DeviceScope scope(gpu);
  const Tensor taken = take(asarray({8, 6, 4}), asarray({1, 7}), 0);
  expect_error(ErrorKind::index, {"take", "7", "size 3"}, [&] { synchronize(gpu); });
  EXPECT_EQ(taken.to_vector<int>()[0], 6);
}

}  // namespace
}  // namespace onefold::testing
