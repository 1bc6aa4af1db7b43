#include "support.h"

namespace onefold::testing {
namespace {

ONEFOLD_ON_EACH_PATH(Schedules);

std::vector<std::string> schedules_of(const Explanation& explanation) {
  std::vector<std::string> schedules;
  schedules.reserve(explanation.kernels.size());
  for (const KernelReport& kernel : explanation.kernels) schedules.push_back(kernel.schedule);
  return schedules;
}

/// x - max(x) over the reduced axes, and the sum of that: two rounds of reduction, and an output of each size.
void expect_two_rounds(const Dims& shape, const Dims& axes, const std::string& schedule) {
  SCOPED_TRACE(text(shape, " over ", axes));
  const auto both = [&](const Tensor& x) {
    const Tensor shifted = x - max(x, axes, true);
    return Tensors{shifted, sum(shifted, axes)};
  };
  const Tensor x = whole_numbers(shape) + reshape(astype(arange(0, shape.product(), 1) % 3, DType::float32), shape);
  EXPECT_EQ(schedules_of(explain(both, x)), std::vector{schedule});

  const std::vector<double> values = x.to_vector<double>();
  const auto row_of = [&](std::int64_t i) {
    std::int64_t row = 0;
    for (std::int64_t axis = shape.size() - 1, unit = 1; axis >= 0; i /= shape[axis--]) {
      if (!axes.contains(axis)) row += i % shape[axis] * std::exchange(unit, unit * shape[axis]);
    }
    return row;
  };
  std::vector<double> peaks(row_of(shape.product() - 1) + 1, -100);
  std::vector<double> sums(peaks.size());
  std::vector<double> shifted;
  for (std::int64_t i = 0; i < shape.product(); ++i) peaks[row_of(i)] = std::max(peaks[row_of(i)], values[i]);
  for (std::int64_t i = 0; i < shape.product(); ++i)
    sums[row_of(i)] += shifted.emplace_back(values[i] - peaks[row_of(i)]);
  const Tensors results = compile(both)(x);
  expect_near(results[0], shifted);
  expect_near(results[1], sums);
}

TEST_P(Schedules, RowsAreReducedInPasses) {
  expect_two_rounds({5, 131}, {1}, "row");
  expect_two_rounds({3, 7, 20}, {1, 2}, "row");
}

TEST_P(Schedules, ShortRowsShareVectors) {
  for (const std::int64_t length : {3, 13, 16, 17, 32}) expect_two_rounds({67, length}, {1}, "row");
  expect_two_rounds({5, 21, 3}, {2}, "row");
}

TEST_P(Schedules, RowsThatAreOnlyReducedGoFourAtATime) {
  const Tensor matrix = whole_numbers({2, 68, 45});
  const Tensor vector = whole_numbers({45});
  const std::vector<double> terms = (matrix * vector).to_vector<double>();
  std::vector<double> want(terms.size() / 45);
  for (std::size_t i = 0; i < terms.size(); ++i) want[i / 45] += terms[i];
  expect_near(matmul(matrix, vector), want);
}

TEST_P(Schedules, ColumnsAreAccumulated) {
  expect_two_rounds({9, 131}, {0}, "column");
  expect_two_rounds({777, 35}, {0}, "column");
  expect_two_rounds({3, 300, 2, 2, 33}, {1, 3}, "column");
  expect_two_rounds({3, 4133}, {0}, "column");
  expect_two_rounds({780, 35}, {0}, "column");  // four rows at a time
}

TEST_P(Schedules, RowsLeftOverFromUnrollingAreKept) {
  for (const std::int64_t rows : {129, 130, 131}) {
    expect_two_rounds({rows, 133}, {1}, "row");
    expect_two_rounds({rows, 133}, {0}, "column");
    expect_two_rounds({2, 256 + rows, 133}, {1}, "column");
  }
}

TEST_P(Schedules, LongOrScatteredRowsAreSplit) {
  expect_two_rounds({2, 40003}, {1}, "split");
  expect_two_rounds({49152}, {0}, "split");
  expect_two_rounds({5, 3, 67}, {0, 2}, "split");
}

TEST_P(Schedules, KernelsSayWhichPathRunsThem) {
  const auto twice = [](const Tensor& x) { return x + x; };
  EXPECT_EQ(explain(twice, zeros({100})).kernels.at(0).path, GetParam());
  EXPECT_EQ(explain(twice, zeros({100}, DType::uint16)).kernels.at(0).path, GetParam());
}

TEST(Fusion, CostlyWorkIsDoneOnce) {
  const auto count_exps = [](const Explanation& explanation) {
    const std::string code = Explanation{.kernels = explanation.kernels}.to_string();
    int count = 0;
    for (std::size_t at = code.find("= exp("); at != std::string::npos; at = code.find("= exp(", at + 1)) ++count;
    return count;
  };
  const Tensor x = whole_numbers({64, 64});
  EXPECT_EQ(count_exps(explain([](const Tensor& a) { return softmax(a, -1); }, x)), 1);
  EXPECT_EQ(count_exps(explain([](const Tensor& a) { return Tensors{sum(exp(a), 0), sum(exp(a), 1)}; }, x)), 1);
}

TEST(Fusion, IndependentReductionsJoinTheirUser) {
  const auto mixed = [](const Tensor& a, const Tensor& b) { return a * sum(b, -1, true) + b * max(a, -1, true); };
  EXPECT_EQ(schedules_of(explain(mixed, zeros({8, 64}), zeros({8, 64}))), std::vector<std::string>{"row"});
}

TEST(Fusion, SlicesDoNotMultiplyTheWorkBeneathABroadcast) {
  const auto halve_and_spread = [](Tensor u) {
    while (u.size() > 4) u = index(u, {Slice{.step = 2}}) + index(u, {Slice{.start = 1, .step = 2}});
    return reshape(u, {4, 1}) * ones({8});
  };
  EXPECT_LT(Explanation{.kernels = explain(halve_and_spread, ones({4 << 10})).kernels}.to_string().size(), 10000U);
  expect_near(sum(compile(halve_and_spread)(ones({4 << 10}))), {32 << 10});
}

TEST(Fusion, ReducesAtTheHighestRank) { expect_two_rounds(Dims::filled(max_rank, 2), {0, 2, 4, 6, 8, 10}, "column"); }

TEST(Fusion, ALongChainNeedsNoDeepRecursion) {
  constexpr int steps = 10000;
  const auto chain = [](Tensor x) {
    for (int i = 0; i < steps; ++i) x = 3 - x;
    return sum(x);
  };
  const auto [value, gradient] = value_and_grad(compile(chain))(full({4}, 2.0));
  expect_near(value, {8});
  expect_near(gradient, {1, 1, 1, 1});
}

}  // namespace
}  // namespace onefold::testing
