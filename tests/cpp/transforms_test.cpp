#include "support.h"

namespace onefold::testing {
namespace {

using Names = std::vector<std::string>;

Tensor scalar(double value) { return full({}, value, DType::float64); }

TEST(Composite, IsFusedAndDifferentiable) {
  const Composite gate("gate",
                       [](const Tensor& a, const Tensor& b, bool negate) { return (negate ? -a : a) * exp(b); });
  const Tensor a = asarray({2.0, -3.0});
  const Tensor b = asarray({0.0, 1.0});
  expect_near(gate(a, b, true), {-2, 3 * std::exp(1.0)}, 1e-14);
  const auto total = [&](const Tensor& x, const Tensor& y) { return sum(gate(x, y, false)); };
  expect_near(grad<1>(total)(a, b), {2, -3 * std::exp(1.0)}, 1e-14);
  EXPECT_EQ(explain(grad<1>(total), a, b).kernels.size(), 1U);
  expect_error(ErrorKind::shape, {"gate: ", "[2]", "[3]"}, [&] { gate(a, zeros({3}), false); });
}

TEST(Composite, RoundsHalfTypesOnceButKeepsTheUsersCasts) {
  const auto lose_small = [](const Tensor& x) { return (x + 4096) - 4096; };
  const Composite wide("wide", lose_small);
  const Composite narrowed("narrowed", [](const Tensor& x) { return astype(x + 4096, x.dtype()) - 4096; });
  const Tensor one = ones({3}, DType::float16);
  expect_near(wide(one), {1, 1, 1});
  expect_near(narrowed(one), {0, 0, 0});
  expect_near(compile(lose_small)(one), {0, 0, 0});
}

TEST(Composite, MayHaveItsOwnRule) {
  const auto steep = custom_vjp(
      "steep", [](const Tensor& x) { return x * x; },
      [](const Tensor& g, const Tensor& y, const Tensor& x) { return Tensors{g * y * x}; });
  expect_near(grad(steep)(scalar(3)), {27});
  expect_near(grad(grad(steep))(scalar(3)), {27 * 3 + 9});  // the rule again, on y and then x
}

TEST(Composite, RefusesDataAndHiddenGradients) {
  const Composite peek("peek", [](const Tensor& x) { return x.item<double>() > 0 ? x : -x; });
  expect_error(ErrorKind::trace, {"peek", "cannot read"}, [&] { peek(scalar(1)); });
  const Tensor captured = scalar(2);
  const auto peek_outside = compile([&](const Tensor& x) { return x * captured.item<double>(); });
  expect_error(ErrorKind::trace, {"captured"}, [&] { peek_outside(scalar(1)); });
  const auto hide = [](const Tensor& w) {
    return Composite("hide", [w](const Tensor& x) { return x * w; })(scalar(2));
  };
  expect_error(ErrorKind::trace, {"hide", "pass it as an argument"}, [&] { grad(hide)(scalar(1)); });
}

TEST(Grad, GoesToAnyOrderAndKeepsLevelsApart) {
  const auto f = [](const Tensor& x) { return sin(x) * x; };
  expect_near(grad(grad(grad(f)))(scalar(0.7)), {-3 * std::sin(0.7) - 0.7 * std::cos(0.7)}, 1e-14);
  const auto outer = [](const Tensor& x) { return x * grad([&](const Tensor& y) { return x + y; })(x); };
  expect_near(grad(outer)(scalar(5)), {1});
}

TEST(Grad, FollowsBranchesOnDataAndTakesLists) {
  const auto f = [](const Tensors& p) { return p[0].item<double>() > 0 ? p[0] * p[1] : p[1]; };
  const auto [value, gradients] = value_and_grad(f)(Tensors{scalar(2), scalar(3)});
  expect_near(stack(Tensors{value, gradients[0], gradients[1]}), {6, 3, 2});
  expect_near(stack(grad(f)(Tensors{scalar(-2), scalar(3)})), {0, 1});
}

TEST(Vjp, RefusesWhatWasWrittenSinceTheCall) {
  Tensor x = asarray({1.0, 2.0});
  const auto [outputs, pullback] = vjp([](const Tensors& in) { return Tensors{in[0] * in[0]}; }, {x});
  expect_near(pullback({asarray({1.0, 10.0})})[0], {2, 40});
  x += 1;
  expect_error(ErrorKind::state, {"multiply", "written"}, [&, &back = pullback] { back({asarray({1.0, 1.0})}); });
}

TEST(Vjp, SeesWritesThroughAnotherBorrowingAndToCapturedTensors) {
  std::array<double, 2> memory{1, 2};
  const auto borrowed = [&] { return Tensor::borrow(memory.data(), {2}, DType::float64); };
  const Composite scaled("scaled", [factor = borrowed()](const Tensor& x) { return x * factor; });
  const Tensor x = ones({2}, DType::float64);
  const Vjp given = vjp([&](const Tensors& in) { return Tensors{in[0] * borrowed()}; }, {x});
  const Vjp captured = vjp([&](const Tensors& in) { return Tensors{scaled(in[0])}; }, {x});
  assign(zeros({2}), 5);
  expect_near(given.pullback({x})[0] + captured.pullback({x})[0], {2, 4});
  assign(borrowed(), 5);
  expect_error(ErrorKind::state, {"multiply", "written"}, [&] { given.pullback({x}); });
  expect_error(ErrorKind::state, {"scaled", "written"}, [&] { captured.pullback({x}); });
}

TEST(Grad, CannotHideInATensorThatACompositeCaptured) {
  const Tensor factor = scalar(2);
  const Composite scaled("scaled", [&](const Tensor& x) { return x * factor; });
  expect_near(scaled(scalar(3)), {6});
  const auto through_capture = [&](const Tensor& w) {
    copy(w, into(factor));
    return scaled(scalar(3));
  };
  expect_error(ErrorKind::state, {"cannot write"}, [&] { grad(through_capture)(scalar(1)); });
}

TEST(Compile, TracesOncePerShapeAndSeesNumbersAndCaptures) {
  int traces = 0;
  Tensor offset = ones({2});
  const auto step = compile([&](const Tensor& x, const Tensor& rate) {
    ++traces;
    return x * (1 - rate) + offset;
  });
  expect_near(step(full({2}, 4.0), 0.5), {3, 3});
  offset += 1;
  expect_near(step(full({2}, 4.0), 0.25), {5, 5});
  EXPECT_EQ(traces, 1);
  EXPECT_EQ(step(zeros({3, 2}), 0.5).dtype(), DType::float32);
  EXPECT_EQ(traces, 2);
}

TEST(Compile, WritesToItsArguments) {
  const auto swap_and_add = compile([](Tensor a, const Tensor& b) {
    const Tensor before = copy(a);
    a += b;
    copy(before, into(b));
    return a;
  });
  const Tensor a = asarray({1.0F, 2.0F});
  const Tensor b = asarray({10.0F, 20.0F});
  EXPECT_EQ(swap_and_add(a, b).data(), a.data());
  expect_near(concat(Tensors{a, b}), {11, 22, 1, 2});
  expect_error(ErrorKind::value, {"must not overlap"}, [&] { swap_and_add(a, flip(a)); });
}

TEST(Compile, RefusesOutdatedViewsAndEscapedTensors) {
  const auto outdated = compile([](const Tensor& x) {
    Tensor y = x * 2;
    Tensor view = flip(y);
    y += 1;
    return view;
  });
  expect_error(ErrorKind::state, {"view"}, [&] { outdated(ones({2})); });
  Tensor escaped;
  compile([&](const Tensor& x) { return escaped = x * 2; })(ones({2}));
  expect_error(ErrorKind::trace, {"outside"}, [&] { exp(escaped); });
}

TEST(Graph, DecomposesAroundChosenComposites) {
  const Tensor x = whole_numbers({2, 8});
  const auto f = [](const Tensor& a) { return softmax(square(a), -1); };
  const Graph graph = graph_of(f, x);
  EXPECT_EQ(graph.operators(), (Names{"square", "softmax"}));
  EXPECT_EQ(graph.decompose({"softmax"}).operators(), (Names{"mul", "softmax"}));
  EXPECT_EQ(std::ranges::count(graph.decompose().operators(), "reduce"), 2);
  expect_near(graph.decompose()(Tensors{x})[0], f(x).to_vector<double>(), 1e-7);
  EXPECT_EQ(
      graph.to_string(),
      "%0 = input 0 : float32[2, 8]\n%1 = square(%0) : float32[2, 8]\n%2 = softmax(%1) : float32[2, 8]\nreturn %2\n");
  expect_error(ErrorKind::value, {"traced for"}, [&] { graph(Tensors{zeros({3})}); });
}

TEST(Vmap, MapsTheChosenAxes) {
  const auto scaled_sum = [](const Tensor& row, const Tensor& weights) { return sum(row * weights); };
  const Tensor x = asarray({1.0, 2.0, 3.0, 4.0}, {2, 2});
  const Tensor weights = asarray({1.0, 10.0});
  expect_near(vmap(scaled_sum)(x, x), {5, 25});
  expect_near(compile(vmap(scaled_sum, {1, std::nullopt}))(x, weights), {31, 42});
  expect_near(vmap(grad<1>(scaled_sum), {0, std::nullopt})(x, weights), {1, 2, 3, 4});
  expect_error(ErrorKind::value, {"vmap: ", "2 arguments, got 1"}, [&] { vmap(scaled_sum, {0})(x, x); });
}

TEST(Derivatives, ForwardAndWhole) {
  const Tensor x = asarray({1.0, 2.0});
  const auto [outputs, tangents] = jvp([](const Tensors& xs) { return Tensors{square(xs[0])}; }, {x}, {x + 2});
  expect_near(outputs[0], {1, 4});
  expect_near(tangents[0], {6, 16});
  expect_near(jacobian([](const Tensor& a) { return a * sum(a); })(x), {4, 1, 2, 5});
  expect_near(hessian<1>([](const Tensor& scale, const Tensor& a) { return scale * prod(a); })(3, x), {0, 3, 3, 0});
}

TEST(Window, ViewsOverlappingRunsAndAddsTheirGradients) {
  const Tensor x = arange(7, {}, 1, DType::float64);
  expect_near(primitive::window(x, 0, 2, 2, 3), {0, 3, 2, 5});
  const auto total = [](std::int64_t size, std::int64_t step, std::int64_t dilation) {
    return grad([=](const Tensor& a) { return sum(primitive::window(a, 0, size, step, dilation)); });
  };
  expect_near(total(3, 1, 1)(x), {1, 2, 3, 3, 3, 2, 1});
  expect_near(total(2, 2, 3)(x), {1, 0, 1, 1, 0, 1, 0});
  expect_near(total(2, 4, 2)(x), {1, 0, 1, 0, 1, 0, 1});
  expect_near(total(2, 99, 1)(x), {1, 1, 0, 0, 0, 0, 0});
  expect_error(ErrorKind::shape, {"window: ", "[7]"}, [&] { primitive::window(x, 0, 3, 1, 4); });
}

TEST(Graph, DrawsNamesAsText) {
  const Composite odd("a\"];\\N", [](const Tensor& x) { return -x; });
  const std::string dot = graph_of(odd, zeros({2})).to_dot();
  EXPECT_NE(dot.find(R"(label="a\"];\\N\nfloat32[2]")"), std::string::npos) << dot;
  EXPECT_NE(dot.find("n0 -> n1"), std::string::npos) << dot;
}

}  // namespace
}  // namespace onefold::testing
