// Sanitizers cannot see into generated code. So kernels run on memory that lies against an inaccessible page.

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "support.h"

namespace onefold::testing {
namespace {

ONEFOLD_ON_EACH_PATH(GuardPages);

/// Past four of the widest vectors and one more, so that each loop of a kernel meets every tail.
constexpr std::int64_t longest = 5 * 16 + 1;

/// Memory between two inaccessible pages.
class Fenced {
 public:
  Fenced()
      : pages_(static_cast<char*>(mmap(nullptr, room + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    EXPECT_EQ(mprotect(pages_ + page_, room, PROT_READ | PROT_WRITE), 0);
  }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;
  ~Fenced() { munmap(pages_, room + 2 * page_); }

  /// A copy of a dense tensor, against one of the pages.
  Tensor holding(const Tensor& x, bool at_end) const {
    const std::size_t bytes = x.size() * size_of(x.dtype());
    char* const start = pages_ + page_ + (at_end ? room - bytes : 0);
    std::memcpy(start, x.data(), bytes);
    return Tensor::borrow(start, x.shape(), x.dtype());
  }

 private:
  static constexpr std::size_t room = 1 << 20;
  std::size_t page_ = sysconf(_SC_PAGESIZE);
  char* pages_;
};

using Operands = std::span<const Tensor>;
using Body = std::function<Tensor(Operands)>;

/// For each length, `body` must write against the pages what it gives elsewhere.
void expect_inside(const char* name, const std::function<Tensors(std::int64_t)>& operands_of, const Body& body) {
  static const std::array<Fenced, 4> fences;
  const Operator fused(name, [&](Operands operands, Attributes /*none*/) { return Tensors{body(operands)}; });
  for (std::int64_t length = 1; length <= longest; ++length) {
    const Tensors operands = operands_of(length);
    const Tensor want = fused(operands);
    for (const bool at_end : {true, false}) {
      Tensors fenced;
      for (const Tensor& operand : operands) fenced.push_back(fences[fenced.size()].holding(operand, at_end));
      const Tensor got = fences.back().holding(want, at_end);
      const std::size_t bytes = want.size() * size_of(want.dtype());
      std::memset(got.data(), 0x55, bytes);
      fused(fenced, {}, into(got));
      ASSERT_EQ(std::memcmp(got.data(), want.data(), bytes), 0)
          << name << " of " << operands[0].dtype() << operands[0].shape();
    }
  }
}

/// One operand, whose sizes of 0 stand for the length.
auto shaped(const std::vector<std::int64_t>& pattern, DType dtype) {
  return [=](std::int64_t length) {
    Dims shape(pattern);
    std::ranges::replace(shape, 0, length);
    return Tensors{whole_numbers(shape, dtype)};
  };
}

/// One of each width that has loads and stores of its own.
constexpr DType widths[] = {DType::int8, DType::bfloat16, DType::float32, DType::float64};

TEST_P(GuardPages, StopAStrayByte) {
  const Fenced fence;
  const auto* const last = static_cast<const volatile char*>(fence.holding(zeros({1}, DType::int8), true).data());
  const auto* const first = static_cast<const volatile char*>(fence.holding(zeros({1}, DType::int8), false).data());
  EXPECT_DEATH(static_cast<void>(last[1]), "");
  EXPECT_DEATH(static_cast<void>(first[-1]), "");
}

TEST_P(GuardPages, DenseElements) {
  for (const DType dtype : real_dtypes) {
    expect_inside("maximum", shaped({0}, dtype), [](Operands x) { return maximum(x[0], x[0]); });
    expect_inside("max", shaped({0}, dtype), [](Operands x) { return max(x[0]); });
  }
  expect_inside("compare", shaped({0}, DType::float32), [](Operands x) { return x[0] < 0; });
  expect_inside("long chain", shaped({0}, DType::float32), [](Operands x) { return erf(tanh(sin(x[0]))); });
  expect_inside("call", shaped({0}, DType::float64), [](Operands x) { return sin(x[0]); });
  expect_inside("complex", shaped({0}, DType::complex64), [](Operands x) { return x[0] * x[0]; });
  expect_inside("complex", shaped({0}, DType::complex128), [](Operands x) { return x[0] * x[0]; });
  expect_inside("packed masks", shaped({0}, DType::int16), [](Operands x) { return x[0] < 0; });
  for (const DType dtype : {DType::float16, DType::bfloat16})
    expect_inside("half", shaped({0}, dtype), [](Operands x) { return x[0] * x[0]; });
}

TEST_P(GuardPages, StridedElements) {
  for (const DType dtype : widths) {
    const auto odd = [=](std::int64_t length) { return shaped({0}, dtype)(2 * length - 1); };
    expect_inside("every second", odd, [](Operands x) { return -index(x[0], {Slice{{}, {}, 2}}); });
    expect_inside("backwards", shaped({0}, dtype), [](Operands x) { return -flip(x[0]); });
    expect_inside("interleave", shaped({0}, dtype), [](Operands x) { return stack({x[0], -x[0]}, -1); });
    expect_inside("transpose", shaped({0, 0}, dtype), [](Operands x) { return matrix_transpose(x[0]) + x[0]; });
  }
}

TEST_P(GuardPages, Reductions) {
  const auto centred = [](Operands x) { return x[0] - max(x[0], -1, true); };
  for (const DType dtype : widths) {
    expect_inside("rows", shaped({5, 0}, dtype), [](Operands x) { return sum(x[0], -1); });
    expect_inside("passes", shaped({2, 0}, dtype), centred);
    expect_inside("columns", shaped({5, 0}, dtype), [](Operands x) { return max(x[0], 0); });
  }
  for (const std::int64_t width : {3, 13, 24}) {
    const auto many_rows = [=](std::int64_t length) { return Tensors{whole_numbers({256 + length, width})}; };
    expect_inside("short rows", many_rows, centred);
  }
  expect_inside("argmax", shaped({2, 0}, DType::float32), [](Operands x) { return argmax(x[0], -1); });
}

TEST_P(GuardPages, IndexedElements) {
  for (const DType dtype : widths) {
    const auto with_indices = [=](std::int64_t length) {
      return Tensors{whole_numbers({length}, dtype), arange(0, length, 1)};
    };
    expect_inside("gather", with_indices, [](Operands x) { return take(x[0], x[1]); });
    expect_inside("scatter", with_indices, [](Operands x) { return scatter_add(x[0], 0, x[1], x[0]); });
  }
  const auto rows = shaped({2, 0}, DType::float32);
  expect_inside("scatter rows", rows, [](Operands x) { return index_add(x[0], 0, arange(0, 2, 1), x[0]); });
  expect_inside("pad", rows, [](Operands x) { return pad(x[0], {1, 2}); });
  expect_inside("scan", rows, [](Operands x) { return cumulative_sum(x[0], -1); });
  expect_inside("column scan", rows, [](Operands x) { return cumulative_sum(x[0], 0); });
}

TEST_P(GuardPages, SortsAndSearches) {
  for (const DType dtype : {DType::int8, DType::float32, DType::int64}) {
    for (const auto& shape : {std::vector<std::int64_t>{2, 0}, {16, 0}, {0, 17}}) {
      const int axis = shape[0] == 0 ? 0 : 1;
      expect_inside("sort", shaped(shape, dtype), [=](Operands x) { return sort(x[0], axis); });
      expect_inside("argsort", shaped(shape, dtype), [=](Operands x) { return argsort(x[0], axis); });
    }
    const auto line = [=](std::int64_t length) { return Tensors{whole_numbers({length + 127}, dtype)}; };
    expect_inside("sort a line", line, [](Operands x) { return sort(x[0]); });
    expect_inside("argmax", line, [](Operands x) { return argmax(x[0], 0, true); });
    expect_inside("isin", line, [](Operands x) { return isin(x[0], x[0]); });
  }
  expect_inside("nonzero", shaped({0}, DType::bool_), [](Operands x) { return nonzero(x[0], x[0].size())[0]; });
}

TEST_P(GuardPages, Products) {
  for (const DType dtype : {DType::bfloat16, DType::float32, DType::float64}) {
    // The three sizes each take every length, in different orders.
    const auto sizes = [](std::int64_t length) {
      return Dims{length, length * 7 % longest + 1, length * 31 % longest + 1};
    };
    for (const bool left : {false, true}) {
      for (const bool right : {false, true}) {
        const auto matrices = [=](std::int64_t length) {
          const Dims size = sizes(length);
          return Tensors{whole_numbers(left ? Dims{size[1], size[0]} : Dims{size[0], size[1]}, dtype),
                         whole_numbers(right ? Dims{size[2], size[1]} : Dims{size[1], size[2]}, dtype)};
        };
        expect_inside("matmul", matrices, [=](Operands x) {
          return matmul(left ? matrix_transpose(x[0]) : x[0], right ? matrix_transpose(x[1]) : x[1]);
        });
      }
    }
  }
}

TEST_P(GuardPages, Convolutions) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const std::int64_t stride : {1, 2}) {
      const auto planes = [=](std::int64_t length) {
        return Tensors{whole_numbers({2, 3, 5, length + 2}, dtype), whole_numbers({3, 1, 3, 3}, dtype)};
      };
      expect_inside("depthwise", planes, [=](Operands x) { return conv2d(x[0], x[1], {}, {stride}, {0}, {1}, 3); });
      const auto pixels = [=](std::int64_t length) {
        return Tensors{whole_numbers({1, 5, 7, length}, dtype), whole_numbers({length, 1, 3, 3}, dtype)};
      };
      expect_inside("channels_last", pixels, [=](Operands x) {
        return moveaxis(conv2d(moveaxis(x[0], 3, 1), x[1], {}, {stride}, {0}, {1}, x[1].shape(0)), 1, 3);
      });
      const auto images = [=](std::int64_t length) {
        return Tensors{whole_numbers({1, 2, 6, length + 2}, dtype), whole_numbers({length % 19 + 2, 2, 3, 3}, dtype)};
      };
      expect_inside("dense", images, [=](Operands x) { return conv2d(x[0], x[1], {}, {stride}); });
    }
  }
}

}  // namespace
}  // namespace onefold::testing
