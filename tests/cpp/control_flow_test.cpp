#include "support.h"

namespace onefold::testing {
namespace {

/// The polynomial with these coefficients, from the highest power down.
Tensor horner(const Tensor& x, const Tensor& coefficients) {
  const auto step = [&](const Tensors& carry, const Tensors& next) { return Scanned{{carry[0] * x + next[0]}, {}}; };
  return scan(step, {0.0}, {coefficients}).carry[0];
}

TEST(ControlFlow, ScanDifferentiatesAndBatches) {
  const Tensor cubic = asarray({2.0, 0.0, -1.0, 5.0});
  const Tensor x = full({}, 3.0, DType::float64);
  expect_near(horner(x, cubic), {56});
  expect_near(grad(horner)(x, cubic), {53});
  expect_near(compile(grad(grad(horner)))(x, cubic), {36});
  expect_near(grad<1>(horner)(x, cubic), {27, 9, 3, 1});
  expect_near(vmap(horner, {0, std::nullopt})(asarray({0.0, 1.0}), cubic), {5, 6});
}

TEST(ControlFlow, ScanTakesALengthAndADirection) {
  const auto count = [](const Tensors& carry, const Tensors& /*x*/) { return Scanned{{carry[0] + 1}, carry}; };
  expect_near(scan(count, {0}, {}, {.length = 3, .reverse = true}).ys[0], {2, 1, 0});
  expect_error(ErrorKind::value, {"scan: ", "length"}, [&] { scan(count, {0}, {}); });
  expect_error(ErrorKind::value, {"scan: ", "2 tensors, got 1"}, [&] { scan(count, {0, 0}, {}, {.length = 1}); });
  expect_error(ErrorKind::value, {"scan: ", "undefined"}, [&] { scan(count, {Tensor()}, {}, {.length = 1}); });
}

TEST(ControlFlow, AScanInACompositeSharesItsForwardPassAndItsBlame) {
  const Composite polynomial("polynomial", [](const Tensor& x, const Tensor& c) { return horner(x, c); });
  const auto both = [&](const Tensor& x, const Tensor& c) {
    const auto [value, slope] = value_and_grad(polynomial)(x, c);
    return Tensors{value, slope};
  };
  const Explanation plan = explain(both, ones({}), ones({9}));
  EXPECT_EQ(std::ranges::count(plan.kernels, "scan", &KernelReport::schedule), 2);
  const Composite quotient("quotient", [](const Tensor& divisors) {
    const auto step = [](const Tensors& c, const Tensors& x) { return Scanned{{floor_divide(c[0], x[0])}, {}}; };
    return scan(step, {60}, {divisors}).carry[0];
  });
  expect_near(quotient(asarray({2, 3})), {10});
  expect_error(ErrorKind::zero_division, {"quotient: "}, [&] { quotient(asarray({2, 0})); });
}

TEST(ControlFlow, WhileLoopCondAndCheckpoint) {
  const auto power_above = [](const Tensor& least) {
    return while_loop([&](const Tensors& c) { return c[0] <= least; },
                      [](const Tensors& c) { return Tensors{c[0] * 2}; }, {1})[0];
  };
  expect_near(vmap(power_above)(asarray({0, 5, 64})), {1, 8, 128});
  const auto root = [](const Tensor& x) {
    return cond(
        x > 0, [](const Tensors& v) { return Tensors{sqrt(v[0])}; }, [](const Tensors& v) { return v; }, {x})[0];
  };
  expect_near(vmap(grad(checkpoint(root)))(asarray({4.0, -4.0})), {0.25, 1});
}

}  // namespace
}  // namespace onefold::testing
