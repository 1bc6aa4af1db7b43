#include "onefold/ops/activation.h"

#include <numbers>
#include <string>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/math.h"
#include "ops/broadcasting.h"

namespace onefold {

using namespace ops;

namespace {

/// Beyond this, every gate here is exactly 0 or 1 in float64. Stopping at it keeps inf * 0 out of the formulas.
constexpr double saturated = 1000;

Tensor floored(const Tensor& x) { return where(x < -saturated, -saturated, x); }
Tensor bounded(const Tensor& x) { return where(x > saturated, saturated, floored(x)); }

/// exp(-|x|). Formulas over it are analytic on each side of 0, so unlike with `abs` they differentiate rightly at 0.
Tensor decay(const Tensor& x) { return exp(where(x < 0, x, -x)); }

Tensor logistic(const Tensor& x) { return where(x < 0, decay(x), 1) / (1 + decay(x)); }
Tensor logistic_slope(const Tensor& x) { return decay(x) / square(1 + decay(x)); }

Tensor normal_distribution(const Tensor& x) { return 0.5 * erfc(x * (-std::numbers::sqrt2 / 2)); }
Tensor normal_density(const Tensor& x) {
  return exp(-0.5 * square(x)) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

// (1 + tanh(u)) / 2 is logistic(2u), which keeps its digits in the negative tail.
constexpr double linear_term = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double cubic_term = 0.044715 * linear_term;
Tensor cubic(const Tensor& x) { return x * (linear_term + cubic_term * square(x)); }
Tensor cubic_slope(const Tensor& x) { return linear_term + 3 * cubic_term * square(x); }

auto activation(std::string name, UnaryFormula value, UnaryFormula slope) {
  return Composite(
      std::move(name), [value](const Tensor& x) { return value(convert(x, Domain::floating)); },
      [slope](const Tensor& gradient, const Tensor&, const Tensor& x) { return Tensors{gradient * slope(x)}; });
}

Tensor gelu_value(const Tensor& input, bool approximate) {
  const Tensor x = convert(input, Domain::floating);
  return floored(x) * (approximate ? logistic(cubic(x)) : normal_distribution(x));
}

Tensors gelu_rule(const Tensor& gradient, const Tensor&, const Tensor& input, bool approximate) {
  const Tensor x = bounded(input);
  if (approximate) return {gradient * (logistic(cubic(x)) + x * cubic_slope(x) * logistic_slope(cubic(x)))};
  return {gradient * (normal_distribution(x) + x * normal_density(x))};
}

}  // namespace

Tensor relu(const Tensor& x, Out out) {
  static const auto op = unary(
      "relu", Domain::numeric, [](const Tensor& x) { return where(x <= 0, 0, x); }, Numbers::become_tensors);
  return op(x, out);
}

Tensor sigmoid(const Tensor& x, Out out) {
  static const auto op = activation("sigmoid", logistic, logistic_slope);
  return op(x, out);
}

Tensor softplus(const Tensor& x, Out out) {
  static const auto op = activation(
      "softplus", [](const Tensor& x) { return relu(x) + log1p(decay(x)); },
      [](const Tensor& x) { return sigmoid(x); });
  return op(x, out);
}

Tensor silu(const Tensor& x, Out out) {
  static const auto op = activation(
      "silu", [](const Tensor& x) { return floored(x) * logistic(x); },
      [](const Tensor& x) { return logistic(x) + bounded(x) * logistic_slope(x); });
  return op(x, out);
}

Tensor gelu(const Tensor& x, std::string_view approximate, Out out) {
  static const Composite op("gelu", gelu_value, gelu_rule);
  blaming("gelu", [&] {
    check(approximate == "none" || approximate == "tanh", ErrorKind::value,
          R"(approximate must be "none" or "tanh", got ")", approximate, '"');
  });
  return op(x, approximate == "tanh", out);
}

}  // namespace onefold
