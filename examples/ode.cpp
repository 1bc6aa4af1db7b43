// Solves a damped oscillator, u'' + u' + 9.25 u = 0 with u(0) = 1 and u'(0) = -0.5, by training a small network.
// The loss holds the network's second derivative by time, so its gradient is of the third order.

#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "onefold/onefold.h"

namespace of = onefold;
using of::Tensor;
using of::Tensors;

namespace {

constexpr double duration = 2;
constexpr int hidden_units = 24;
constexpr int training_points = 64;
constexpr int steps = 6000;
constexpr double tolerance = 2e-3;

Tensor exact_solution(const Tensor& t) { return exp(-0.5 * t) * cos(3 * t); }

/// [count, 1] times, evenly spread.
Tensor times(int count) { return expand_dims(of::linspace(0, duration, count), -1); }

Tensors initial_parameters() {
  std::mt19937 generator(1);  // Every run should give the same result.
  const auto uniform = [&](const of::Dims& shape, float bound) {
    std::vector<float> values(shape.product());
    for (float& value : values) value = std::uniform_real_distribution(-bound, bound)(generator);
    return of::asarray(values, shape);
  };
  return {uniform({hidden_units, 1}, 2), uniform({hidden_units}, 2), uniform({1, hidden_units}, 0.2F), of::zeros({1})};
}

/// The network's answer. This form meets both initial conditions whatever the parameters are.
Tensor solution(const Tensors& parameters, const Tensor& t) {
  const Tensor hidden = tanh(linear(t - duration / 2, parameters[0], parameters[1]));
  return 1 - 0.5 * t + square(t) * linear(hidden, parameters[2], parameters[3]);
}

/// The derivative at each time. Each value depends on its own time alone, so the gradient of their sum holds them all.
template <class Function>
auto derivative(Function function) {
  return of::grad([function](const Tensor& t) { return sum(function(t)); });
}

Tensor loss(const Tensors& parameters, const Tensor& t) {
  const auto u = [&](const Tensor& at) { return solution(parameters, at); };
  return mean(square(derivative(derivative(u))(t) + derivative(u)(t) + 9.25 * u(t)));
}

/// One step of Adam, in place. `step` counts from 1. Returns the loss before the step.
Tensor train(Tensors parameters, Tensors means, Tensors squares, const Tensor& t, const Tensor& step) {
  constexpr double beta1 = 0.9;
  constexpr double beta2 = 0.99;
  const Tensor rate = 0.03 * of::pow(0.003, step / steps);
  const auto [value, gradients] = of::value_and_grad(loss)(parameters, t);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    means[i] += (1 - beta1) * (gradients[i] - means[i]);
    squares[i] += (1 - beta2) * (square(gradients[i]) - squares[i]);
    const Tensor mean = means[i] / (1 - of::pow(beta1, step));
    const Tensor mean_square = squares[i] / (1 - of::pow(beta2, step));
    parameters[i] -= rate * mean / (sqrt(mean_square) + 1e-8);
  }
  return value;
}

Tensors zeros_like_each(const Tensors& tensors) {
  Tensors zeros;
  for (const Tensor& tensor : tensors) zeros.push_back(zeros_like(tensor));
  return zeros;
}

/// Trains, and returns the largest error, mostly at times that training never saw.
double solve() {
  const Tensors parameters = initial_parameters();
  const Tensors means = zeros_like_each(parameters);
  const Tensors squares = zeros_like_each(parameters);
  const Tensor t = times(training_points);

  const auto compiled_train = of::compile(train);
  for (int step = 1; step <= steps; ++step) {
    const Tensor value = compiled_train(parameters, means, squares, t, step);
    if (step == 1 || step % 1000 == 0) std::printf("step %4d  loss %.2e\n", step, value.item<double>());
  }
  const Tensor unseen = times(1001);
  return max(abs(solution(parameters, unseen) - exact_solution(unseen))).item<double>();
}

}  // namespace

int main() {
  try {
    const double error = solve();
    std::printf("largest error against exp(-t/2) cos(3t): %.2e (allowed: %.0e)\n", error, tolerance);
    return error < tolerance ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
  }
}
