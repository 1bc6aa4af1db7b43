// Machine code against the interpreter, whose own values the Python tests compare with NumPy's.

#include <cstring>
#include <limits>
#include <numeric>
#include <random>

#include "support.h"

namespace onefold::testing {
namespace {

ONEFOLD_ON_EACH_PATH(MachineCode);

/// Long enough for the unrolled loop, the plain loop and a tail on every path.
constexpr std::int64_t length = 64 + 16 + 13;

/// Edge values in each pairing that fits, and then random bits.
Tensor awkward(DType dtype, unsigned seed) {
  using Limits = std::numeric_limits<double>;
  const std::vector<double> edges{
      0, -0.0, 1, -1, 2.5, 33, 1e-40, Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()};
  std::mt19937_64 random(seed);
  Tensor result = Tensor::allocate({3, length}, dtype);
  for (std::int64_t i = 0; i < result.size(); ++i) {
    std::uint64_t bits = dtype == DType::bool_ ? random() % 3 : random() >> (i % 2 == 0 ? 0 : random() % 64);
    if (i < 100) {
      const Tensor edge =
          on_path("portable", [&] { return primitive::cast(edges[seed % 2 == 0 ? i % 10 : i / 10], dtype); });
      std::memcpy(&bits, edge.data(), size_of(dtype));
    }
    std::memcpy(static_cast<char*>(result.data()) + i * size_of(dtype), &bits, size_of(dtype));
  }
  return result;
}

void expect_same(const Tensor& got, const Tensor& want, bool zeros_have_signs = true) {
  if (!is_floating(want.dtype())) {
    const std::size_t bytes = want.size() * size_of(want.dtype());
    ASSERT_TRUE(got.is_contiguous() && want.is_contiguous());
    ASSERT_EQ(std::memcmp(got.data(), want.data(), bytes), 0)
        << ::testing::PrintToString(got.to_vector<std::int64_t>());
    return;
  }
  const std::vector<double> a = got.to_vector<double>();
  const std::vector<double> b = want.to_vector<double>();
  for (std::size_t i = 0; i < a.size(); ++i) {
    const bool same = a[i] == b[i] && (!zeros_have_signs || std::signbit(a[i]) == std::signbit(b[i]));
    ASSERT_TRUE(same || (std::isnan(a[i]) && std::isnan(b[i]))) << "element " << i << ": " << a[i] << " for " << b[i];
  }
}

template <class Work>
void expect_as_interpreted(const Work& work, bool zeros_have_signs = true) {
  expect_same(work(), on_path("portable", work), zeros_have_signs);
}

/// The first element of each row, all along it. Work on it is done once to a row.
Tensor per_row(const Tensor& x) { return primitive::broadcast(primitive::slice(x, {0, 4}, {1, 1}, {3, 1}), x.shape()); }

bool takes(Primitive which, DType dtype) {
  if (which >= Primitive::bit_and && which <= Primitive::bit_xor) return !is_floating(dtype);
  if (which >= Primitive::shl) return is_integer(dtype);
  if (which == Primitive::fma || (which >= Primitive::copysign && which <= Primitive::round)) return is_floating(dtype);
  return dtype != DType::bool_ || which >= Primitive::min;
}

TEST_P(MachineCode, ComputesExactPrimitivesAsTheInterpreterDoes) {
  for (const DType dtype : real_dtypes) {
    const Tensor a = awkward(dtype, 0);
    const Tensor b = awkward(dtype, 1);
    for (int number = static_cast<int>(Primitive::add); number <= static_cast<int>(Primitive::shr); ++number) {
      const auto which = static_cast<Primitive>(number);
      if (!takes(which, dtype)) continue;
      SCOPED_TRACE(text("primitive ", number, " on ", dtype));
      const auto compute = [&](const Tensor& x, const Tensor& y) {
        const bool unary = which == Primitive::neg || which == Primitive::abs ||
                           (which >= Primitive::sqrt && which <= Primitive::round);
        if (which == Primitive::fma) return primitive::elementwise(which, {x, y, x});
        return unary ? primitive::elementwise(which, {x}) : primitive::elementwise(which, {x, y});
      };
      const bool signs = which != Primitive::min && which != Primitive::max;
      expect_as_interpreted([&] { return compute(a, b); }, signs);
      expect_as_interpreted([&] { return compute(per_row(a), b); }, signs);
      expect_as_interpreted([&] { return compute(per_row(b), per_row(a)); }, signs);
    }
    const Tensor condition = awkward(DType::bool_, 2);
    expect_as_interpreted([&] { return primitive::elementwise(Primitive::select, {condition, a, b}); });
    expect_as_interpreted([&] {
      return primitive::elementwise(Primitive::select, {per_row(condition), per_row(a), b});
    });
  }
}

TEST_P(MachineCode, CastsAsTheInterpreterDoes) {
  for (const DType from : real_dtypes) {
    const Tensor x = awkward(from, 0);
    for (const DType to : real_dtypes) {
      SCOPED_TRACE(text(from, " to ", to));
      expect_as_interpreted([&] { return astype(x, to); });
      expect_as_interpreted([&] { return astype(per_row(x), to); });
    }
  }
}

TEST_P(MachineCode, ReducesAsTheInterpreterDoes) {
  for (const DType dtype : real_dtypes) {
    for (const Reduction reduction : {Reduction::sum, Reduction::prod, Reduction::max, Reduction::min}) {
      if (dtype == DType::bool_ && reduction < Reduction::max) continue;
      // Floats must give the same in any order.
      Tensor x = awkward(dtype, 1);
      if (is_floating(dtype) && reduction == Reduction::sum) x = whole_numbers(x.shape(), dtype);
      if (is_floating(dtype) && reduction == Reduction::prod)
        x = astype(where(whole_numbers(x.shape()) > 5, -2, 1), dtype);
      for (const Dims& axes : {Dims{0}, Dims{1}, Dims{0, 1}}) {
        SCOPED_TRACE(text("reduction ", static_cast<int>(reduction), " of ", dtype, " over ", axes));
        expect_as_interpreted([&] { return primitive::reduce(x, reduction, axes); }, false);
      }
    }
  }
}

TEST_P(MachineCode, MovesStridedAndIndexedElementsOfEveryWidth) {
  const Tensor positions = astype(whole_numbers({3, length}), DType::int64) * 5;
  for (const DType dtype : real_dtypes) {
    SCOPED_TRACE(text(dtype));
    const Tensor x = awkward(dtype, 0);
    const Tensor backwards = flip(x);
    expect_as_interpreted([&] { return copy(backwards); });
    expect_as_interpreted([&] { return primitive::gather(backwards, positions, 1); });
    expect_as_interpreted([&] { return primitive::gather(x, per_row(positions % 3), 0); });
    expect_as_interpreted([&] {
      Tensor result = Tensor::allocate(x.shape(), dtype);
      copy(x, into(flip(result)));
      return result;
    });
  }
  for (const DType dtype : {DType::int32, DType::int64}) {
    const auto counts =
        compile([=] { return flip(primitive::iota(length, dtype)) * 1000 + primitive::iota(length, dtype); });
    std::vector<double> want(length);
    for (std::int64_t i = 0; i < length; ++i) want[i] = static_cast<double>((length - 1 - i) * 1000 + i);
    expect_near(counts(), want);
  }
}

TEST_P(MachineCode, SpillsWhenMoreValuesAreLiveThanRegisters) {
  constexpr int terms = 36;
  const auto crowded = compile([](const Tensor& x) {
    Tensors parts;
    for (int i = 0; i < terms; ++i) parts.push_back(x + i);
    Tensor up = parts[0];
    Tensor down = parts[terms - 1];
    for (int i = 1; i < terms; ++i) up = maximum(up, parts[i]);
    for (int i = terms - 2; i >= 0; --i) down = down + parts[i];
    return Tensors{up, down, sum(remainder(down, 7), -1)};
  });
  for (const DType dtype : {DType::float32, DType::float64, DType::int64}) {
    const Tensor x = whole_numbers({2, length}, dtype);
    std::vector<double> up;
    std::vector<double> down;
    std::vector<double> sums(2);
    for (const double value : x.to_vector<double>()) {
      up.push_back(value + terms - 1);
      down.push_back(terms * (value + (terms - 1) / 2.0));
      sums[(up.size() - 1) / length] += std::fmod(down.back(), 7);
    }
    const Tensors results = crowded(x);
    expect_near(results[0], up);
    expect_near(results[1], down);
    expect_near(results[2], sums);
  }
}

TEST_P(MachineCode, FindsABadIndexAtEveryPosition) {
  const Tensor x = whole_numbers({length});
  for (std::int64_t position = 0; position < length; ++position) {
    const Tensor indices = arange(0, length, 1);
    assign(indices, {-1}, -2000);
    assign(indices, {position}, 1000 + position);
    expect_error(ErrorKind::index, {text(1000 + position)}, [&] { primitive::gather(x, indices, 0); });
  }
}

TEST_P(MachineCode, FindsAZeroDivisorAtEveryPositionAndNotPastTheEnd) {
  for (const DType dtype : {DType::int32, DType::int64}) {
    const Tensor x = ones({length}, dtype);
    expect_near(floor_divide(x, x), std::vector<double>(length, 1));
    for (std::int64_t position = 0; position < length; ++position) {
      const Tensor divisors = copy(x);
      assign(divisors, {position}, 0);
      expect_error(ErrorKind::zero_division, {"is 0"}, [&] { floor_divide(x, divisors); });
    }
  }
}

TEST_P(MachineCode, KeepsItsRegistersAcrossTheCallForAHugeAngle) {
  const auto mixed = compile([](const Tensor& angle, const Tensor& a, const Tensor& b, const Tensor& c) {
    const Tensor terms = a * b + sin(angle) * c + cos(angle) + a;
    return Tensors{terms, sum(terms, -1)};
  });
  const Tensor others = whole_numbers({length});
  const std::vector<double> values = others.to_vector<double>();
  for (std::int64_t position = 0; position < length; ++position) {
    std::vector<float> angles(length, 0.5F);
    angles[position] = 1e30F;
    std::vector<double> want;
    for (std::int64_t i = 0; i < length; ++i) {
      const double angle = angles[i];
      want.push_back(values[i] * (values[i] + 1) + std::sin(angle) * (values[i] + 2) + std::cos(angle) + values[i]);
    }
    const Tensors results = mixed(asarray(angles), others, others + 1, others + 2);
    expect_near(results[0], want, 2e-5);
    expect_near(results[1], {std::accumulate(want.begin(), want.end(), 0.0)}, 1e-3);
  }
}

TEST_P(MachineCode, StreamsLargeOutputs) {
  const Tensor row = whole_numbers({1, 4096 + 64});
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::float16, DType::int16, DType::int8}) {
    const Tensor large = astype(broadcast_to(row, {8192 / size_of(dtype), row.size()}), dtype);
    expect_near(index(large, {0}), row.to_vector<double>());
    expect_near(index(large, {-1}), row.to_vector<double>());
  }
}

TEST_P(MachineCode, StreamsLargeMasks) {
  const Tensor row = whole_numbers({1, 4096 + 64});
  std::vector<double> want;
  for (const double value : row.to_vector<double>()) want.push_back(value < 0 ? 1 : 0);
  const Tensor large = broadcast_to(row, {8192, row.size()}) < 0;
  expect_near(index(large, {0}), want);
  expect_near(index(large, {-1}), want);
}

TEST_P(MachineCode, StreamsPackedLanes) {
  const Tensor row = astype(whole_numbers({1, 4096 + 64}), DType::int8);
  const Tensor large = -broadcast_to(row, {8192, row.size()});
  expect_near(index(large, {-1}), (-row).to_vector<double>());
}

TEST_P(MachineCode, StreamsRowsThatStartAnywhere) {
  // The longer rows end in a tile of one element.
  for (const std::int64_t columns : {2049, 16385}) {
    const std::int64_t rows = (1 << 23) / columns + 1;
    std::vector<double> want(rows * columns);
    std::iota(want.begin(), want.end(), 0);
    for (const DType dtype : {DType::int32, DType::int64}) {
      const auto numbered = compile([=](const Tensor& starts) { return starts + primitive::iota(columns, dtype); });
      const Tensor starts = reshape(primitive::iota(rows, dtype) * columns, {rows, 1});
      EXPECT_TRUE(numbered(starts).to_vector<double>() == want) << columns << " columns of " << dtype;
    }
  }
}

}  // namespace
}  // namespace onefold::testing
