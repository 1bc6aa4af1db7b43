#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <vector>

#include "onefold/onefold.h"

namespace onefold::testing {

/// Runs `work` on `path`, and then returns to the path that was in use.
template <class Work>
auto on_path(const std::string& path, const Work& work) {
  struct Restore {
    std::string before = cpu_path();
    ~Restore() { set_cpu_path(before); }
  } const restore;
  set_cpu_path(path);
  return work();
}

/// Runs each test on every CPU path that this machine has.
class EachPath : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { set_cpu_path(GetParam()); }
  void TearDown() override { set_cpu_path(before_); }

 private:
  std::string before_ = cpu_path();
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define ONEFOLD_ON_EACH_PATH(Suite)           \
  using Suite = ::onefold::testing::EachPath; \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(cpu_paths()), [](const auto& path) { return path.param; })
// NOLINTEND(bugprone-macro-parentheses)

/// Small whole numbers in no simple order, so that sums of them are exact.
inline Tensor whole_numbers(const Dims& shape, DType dtype = DType::float32) {
  std::vector<float> values(shape.product());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>((i * i / 3 + 5 * i) % 17) - 8;
  return astype(reshape(asarray(values), shape), dtype);
}

inline void expect_near(const Tensor& got, const std::vector<double>& want, double tolerance = 0) {
  const std::vector<double> values = got.to_vector<double>();
  ASSERT_EQ(values.size(), want.size());
  for (std::size_t i = 0; i < want.size(); ++i) ASSERT_NEAR(values[i], want[i], tolerance) << "element " << i;
}

template <class Work>
void expect_error(ErrorKind kind, std::initializer_list<std::string> words, const Work& work) {
  try {
    work();
    ADD_FAILURE() << "no error was thrown";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    for (const std::string& word : words)
      EXPECT_NE(std::string(error.what()).find(word), std::string::npos) << error.what();
  }
}

}  // namespace onefold::testing
