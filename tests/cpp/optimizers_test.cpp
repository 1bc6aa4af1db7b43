#include <gtest/gtest.h>

#include "onefold/onefold.h"

namespace onefold {
namespace {

void expect_near(const Tensors& params, const std::vector<double>& wanted) {
  for (std::size_t i = 0; i < wanted.size(); ++i) EXPECT_NEAR(params[i].item<double>(), wanted[i], 1e-6) << i;
}

Tensors two_ones() { return {ones({1}), ones({}, DType::float64)}; }

TEST(Optimizers, SgdKeepsMomentumAndTakesSettingsForEachParameter) {
  const Tensors params = two_ones();
  const optim::SGD optimiser = optim::SGD::init(params);
  const std::vector<optim::SGDSettings> settings{{.lr = 0.1, .momentum = 0.5}, {.lr = 0.2}};
  for (int step = 0; step < 2; ++step) optimiser.step(params, two_ones(), settings);
  expect_near(params, {1 - 0.1 - 0.15, 1 - 0.2 - 0.2});
  EXPECT_EQ(optimiser.steps().item<int>(), 2);
}

// With a steady gradient and the right bias correction, each step of Adam moves by the rate.
TEST(Optimizers, ASkippedStepDoesNotCountInACompiledAdam) {
  const Tensors params = two_ones();
  const optim::Adam optimiser = optim::Adam::init(params);
  const auto first_only = compile([](const Tensors& p, const Tensors& state) {
    optim::Adam(state).step(p, {ones_like(p[0]), Tensor()}, {.lr = 0.1});
    return Tensors();
  });
  for (int step = 0; step < 2; ++step) first_only(params, optimiser.state());
  optimiser.step(params, {Tensor(), ones_like(params[1])}, {.lr = 0.1});
  optimiser.step(params, two_ones(), {.lr = 0.1});
  expect_near(params, {0.7, 0.8});
}

TEST(Optimizers, AdamWDecaysByDefaultAndKeepsWideState) {
  const Tensors params = two_ones();
  optim::AdamW::init(params).step(params, two_ones());
  expect_near(params, {1 - 1e-3 - 1e-5, 1 - 1e-3 - 1e-5});
  EXPECT_EQ(optim::AdamW::init({ones({2}, DType::bfloat16)}).state().back().dtype(), DType::float32);
}

TEST(Optimizers, RefuseListsThatDoNotMatch) {
  const Tensors params = two_ones();
  const optim::SGD optimiser = optim::SGD::init(params);
  EXPECT_THROW(optimiser.step(params, {params[0]}), Error);
  EXPECT_THROW(optimiser.step(params, two_ones(), std::vector<optim::SGDSettings>(3)), Error);
  EXPECT_THROW(optim::Adam{optimiser.state()}, Error);
  expect_near(params, {1, 1});
}

}  // namespace
}  // namespace onefold
