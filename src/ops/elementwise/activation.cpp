#include "onefold/ops/activation.h"

#include <array>
#include <cmath>
#include <numbers>
#include <string>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/math.h"
#include "ops/support/broadcasting.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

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
      std::move(name), keeping_numbers([value](const Tensor& x) { return value(convert(x, Domain::floating)); }),
      [slope](const Tensor& gradient, const Tensor&, const Tensor& x) { return Tensors{gradient * slope(x)}; });
}

/// `x` in the dtype that it meets its parameters in. They stay as they are, so that a half type does not round them.
Tensor beside(const Tensor& x, const Tensor& first, const Tensor& second = {}) {
  return convert(x, promoted({x, first, second.defined() ? second : first}, Domain::floating));
}

void check_nonzero(std::string_view name, const Tensor& parameter) {
  check_known(parameter, 0, [name](double value, double zero) {
    check(value != zero, ErrorKind::value, name, " must not be 0, got 0");
  });
}

/// `x` where it is positive, and `below(x)` elsewhere. That sees no positive value, whose gradient could be 0 * inf.
template <class Below>
Tensor rectified(const Tensor& x, const Below& below) {
  return where(x > 0, x, below(where(x > 0, 0, x)));
}

Tensor clamped(const Tensor& x, const Tensor& low, const Tensor& high) {
  return where(x <= low, low, where(x >= high, high, x));
}

Tensor softplus_value(const Tensor& input, const Tensor& beta, const Tensor& threshold) {
  const Tensor x = beside(input, beta, threshold);
  const Tensor t = beta * x;
  const Tensor smooth = where(t <= 0, 0, x) + log1p(decay(t)) * (1 / beta);
  return threshold.defined() ? where(t > threshold, x, smooth) : smooth;
}

Tensors softplus_rule(const Tensor& gradient, const Tensor&, const Tensor& input, const Tensor& beta,
                      const Tensor& threshold) {
  const Tensor t = beta * beside(input, beta, threshold);
  const Tensor size = bounded(where(t < 0, -t, t));
  const Tensor by_x = sigmoid(t);
  const Tensor by_beta = -(size * sigmoid(-size) + log1p(decay(t))) / square(beta);
  if (!threshold.defined()) return {gradient * by_x, gradient * by_beta, {}};
  return {gradient * where(t > threshold, 1, by_x), gradient * where(t > threshold, 0, by_beta), {}};
}

/// tanh(softplus(x)) and its slope, from e^x as a fraction whose terms are both at most 1.
std::array<Tensor, 2> mish_gate(const Tensor& x) {
  const Tensor p = where(x < 0, decay(x), 1);
  const Tensor q = where(x < 0, 1, decay(x));
  const Tensor open = p * (p + 2 * q);
  const Tensor whole = open + 2 * square(q);
  // Near 1 the gate is taken from its complement, whose derivatives do not cancel.
  return {where(x < 1, open / whole, 1 - 2 * square(q) / whole), 4 * p * (p + q) * square(q / whole)};
}

/// Near 0 it is (x cosh(x) - sinh(x)) / cosh(x), where both series have only positive terms.
Tensor tanhshrink_value(const Tensor& x) {
  const int terms = x.dtype() == DType::float64 ? 12 : 8;  // enough up to 2
  Tensor above = 0;
  Tensor below = 0;
  for (int k = terms; k > 0; --k) {
    const double coefficient = 1 / std::tgamma(2 * k + 1);
    above = above * square(x) + coefficient * 2 * k / (2 * k + 1);
    below = below * square(x) + coefficient;
  }
  return where(abs(x) < 2, x * (square(x) * above / (1 + square(x) * below)), x - tanh(x));
}

Tensor prelu_value(const Tensor& input, const Tensor& weight) {
  const Tensor x = beside(input, weight);
  const std::int64_t channels = x.ndim() > 1 ? x.shape(1) : 1;
  check(weight.ndim() <= 1 && (weight.size() == 1 || weight.size() == channels), ErrorKind::shape,
        "weight must have one element, or be a vector with one for each of the ", channels, " channels, got shape ",
        weight.shape(), " for x of shape ", x.shape());
  Dims along = Dims::filled(x.ndim(), 1);
  if (x.ndim() > 1) along[1] = weight.size();
  const Tensor slope = weight.ndim() == 0 ? weight : primitive::reshape(weight, along);
  return rectified(x, [&](const Tensor& x) { return slope * x; });
}

std::array<Tensor, 2> halves(const Tensor& x, std::int64_t given_axis) {
  check(x.ndim() > 0, ErrorKind::shape, "x must have an axis to halve, got shape ", x.shape());
  const int axis = normalize_axis(given_axis, x.ndim());
  check(x.shape(axis) % 2 == 0, ErrorKind::shape, "the size of the axis must be even, got axis ", given_axis,
        " of shape ", x.shape());
  const std::int64_t half = x.shape(axis) / 2;
  return {narrowed(x, axis, 0, half), narrowed(x, axis, half, half)};
}

Tensor glu_value(const Tensor& x, std::int64_t axis) {
  const auto [a, b] = halves(convert(x, Domain::floating), axis);
  return a * sigmoid(b);
}

/// One kernel, where the derived gradient would pad each half with zeros and add them.
Tensors glu_rule(const Tensor& gradient, const Tensor&, const Tensor& x, std::int64_t axis) {
  const auto [a, b] = halves(x, axis);
  const Tensors parts{gradient * logistic(b), gradient * (a * logistic_slope(b))};
  return {primitive::concat(parts, normalize_axis(axis, x.ndim()))};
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
  static const auto op = unary("relu", Domain::numeric, [](const Tensor& x) { return where(x <= 0, 0, x); });
  return op(x, out);
}

Tensor relu6(const Tensor& x, Out out) {
  static const auto op = unary("relu6", Domain::numeric, [](const Tensor& x) { return clamped(x, 0, 6); });
  return op(x, out);
}

Tensor sigmoid(const Tensor& x, Out out) {
  static const auto op = activation("sigmoid", logistic, logistic_slope);
  return op(x, out);
}

Tensor logsigmoid(const Tensor& x, Out out) {
  static const auto op = activation(
      "logsigmoid", [](const Tensor& x) { return -(relu(-x) + log1p(decay(x))); },
      [](const Tensor& x) { return sigmoid(-x); });
  return op(x, out);
}

Tensor softplus(const Tensor& x, const Tensor& beta, const Tensor& threshold, Out out) {
  static const Composite op("softplus", keeping_numbers(softplus_value), softplus_rule);
  blaming("softplus", [&] { check_nonzero("beta", beta); });
  return op(x, beta, threshold, out);
}

Tensor softsign(const Tensor& x, Out out) {
  static const auto op = activation(
      "softsign", [](const Tensor& x) { return where(isinf(x), sign(x), x / (1 + abs(x))); },
      [](const Tensor& x) { return square(1 / (1 + abs(x))); });
  return op(x, out);
}

Tensor tanhshrink(const Tensor& x, Out out) {
  static const auto op = activation("tanhshrink", tanhshrink_value, [](const Tensor& x) { return square(tanh(x)); });
  return op(x, out);
}

Tensor mish(const Tensor& x, Out out) {
  static const auto op = activation(
      "mish", [](const Tensor& x) { return floored(x) * mish_gate(x)[0]; },
      [](const Tensor& x) {
        const auto [gate, slope] = mish_gate(x);
        return gate + bounded(x) * slope;
      });
  return op(x, out);
}

Tensor silu(const Tensor& x, Out out) {
  static const auto op = activation(
      "silu", [](const Tensor& x) { return floored(x) * logistic(x); },
      [](const Tensor& x) { return logistic(x) + bounded(x) * logistic_slope(x); });
  return op(x, out);
}

Tensor gelu(const Tensor& x, std::string_view approximate, Out out) {
  static const Composite op("gelu", keeping_numbers(gelu_value), gelu_rule);
  blaming("gelu", [&] {
    check(approximate == "none" || approximate == "tanh", ErrorKind::value,
          R"(approximate must be "none" or "tanh", got ")", approximate, '"');
  });
  return op(x, approximate == "tanh", out);
}

Tensor glu(const Tensor& x, std::int64_t axis, Out out) {
  static const Composite op("glu", glu_value, glu_rule);
  return op(x, axis, out);
}

Tensor leaky_relu(const Tensor& x, const Tensor& negative_slope, Out out) {
  static const Composite op("leaky_relu", keeping_numbers([](const Tensor& x, const Tensor& slope) {
                              return rectified(beside(x, slope), [&](const Tensor& x) { return slope * x; });
                            }));
  return op(x, negative_slope, out);
}

Tensor prelu(const Tensor& x, const Tensor& weight, Out out) {
  static const Composite op("prelu", keeping_numbers(prelu_value));
  return op(x, weight, out);
}

Tensor elu(const Tensor& x, const Tensor& alpha, Out out) {
  static const Composite op("elu", keeping_numbers([](const Tensor& x, const Tensor& alpha) {
                              return rectified(beside(x, alpha), [&](const Tensor& x) { return alpha * expm1(x); });
                            }));
  return op(x, alpha, out);
}

Tensor celu(const Tensor& x, const Tensor& alpha, Out out) {
  static const Composite op("celu", keeping_numbers([](const Tensor& x, const Tensor& alpha) {
                              return rectified(beside(x, alpha),
                                               [&](const Tensor& x) { return alpha * expm1(x / alpha); });
                            }));
  blaming("celu", [&] { check_nonzero("alpha", alpha); });
  return op(x, alpha, out);
}

Tensor selu(const Tensor& x, Out out) {
  static const Composite op(
      "selu", keeping_numbers([](const Tensor& x) { return 1.0507009873554805 * elu(x, 1.6732632423543772); }));
  return op(x, out);
}

Tensor hardtanh(const Tensor& x, const Tensor& min_val, const Tensor& max_val, Out out) {
  static const Composite op("hardtanh", keeping_numbers([](const Tensor& x, const Tensor& low, const Tensor& high) {
                              return clamped(beside(x, low, high), low, high);
                            }));
  blaming("hardtanh", [&] {
    check_known(min_val, max_val, [](double low, double high) {
      check(low <= high, ErrorKind::value, "min_val must not be over max_val, got ", low, " and ", high);
    });
  });
  return op(x, min_val, max_val, out);
}

Tensor hardsigmoid(const Tensor& x, Out out) {
  static const Composite op("hardsigmoid", keeping_numbers([](const Tensor& x) {
                              return (clamped(convert(x, Domain::floating), -3, 3) + 3) / 6;
                            }));
  return op(x, out);
}

Tensor hardswish(const Tensor& x, Out out) {
  static const Composite op("hardswish", keeping_numbers([](const Tensor& input) {
                              const Tensor x = convert(input, Domain::floating);
                              return where(x >= 3, x, clamped(x, -3, 3) * hardsigmoid(x));
                            }));
  return op(x, out);
}

Tensor hardshrink(const Tensor& x, const Tensor& lambd, Out out) {
  static const Composite op("hardshrink", keeping_numbers([](const Tensor& input, const Tensor& lambd) {
                              const Tensor x = beside(input, lambd);
                              return where(abs(x) <= lambd, 0, x);
                            }));
  return op(x, lambd, out);
}

Tensor softshrink(const Tensor& x, const Tensor& lambd, Out out) {
  static const Composite op("softshrink", keeping_numbers([](const Tensor& input, const Tensor& lambd) {
                              const Tensor x = beside(input, lambd);
                              return where(abs(x) <= lambd, 0, where(x > 0, x - lambd, x + lambd));
                            }));
  blaming("softshrink", [&] {
    check_known(lambd, 0, [](double size, double zero) {
      check(size >= zero, ErrorKind::value, "lambd must not be negative, got ", size);
    });
  });
  return op(x, lambd, out);
}

Tensor threshold(const Tensor& x, const Tensor& threshold, const Tensor& value, Out out) {
  static const Composite op("threshold",
                            keeping_numbers([](const Tensor& input, const Tensor& limit, const Tensor& value) {
                              const Tensor x = beside(input, limit, value);
                              return where(x <= limit, value, x);
                            }));
  return op(x, threshold, value, out);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands halves(const Dims& s) { return {{ending(s, {2 * last(s)})}}; }
static Operands with_slopes(const Dims& s) { return {{s}, {{channels(s)}, unit}}; }

static const StatedSamples stated([](Sampler& sample) {
  sample("relu", {small}, each_extremum);
  sample("relu6", {{-4, 9}}, each_extremum);
  sample("softplus:plain", {small}, each_rounded, {{"beta", 1}});
  sample("softplus:threshold", {small}, each_rounded, {{"beta", 2}, {"threshold", 5}});
  sample("mish", {small}, {.ulps = 16, .elementwise = true});
  sample("gelu:none", {small}, {.ulps = 32, .elementwise = true});
  sample("gelu:tanh", {small}, {.ulps = 32, .elementwise = true}, {{"approximate", "tanh"}});
  sample("glu", halves, {.ulps = 8});
  sample("leaky_relu", {small}, each, {{"negative_slope", 0.2}});
  sample("prelu", with_slopes, exact);
  sample("elu", {small}, each_rounded, {{"alpha", 1.5}});
  sample("celu", {small}, each_rounded, {{"alpha", 1.5}});
  sample("hardtanh", {small}, each, {{"min_val", -1}, {"max_val", 2}});
  sample("hardshrink", {small}, each, {{"lambd", 1}});
  sample("softshrink", {small}, each, {{"lambd", 1}});
  sample("threshold", {small}, each, {{"threshold", 1}, {"value", -7}});
});

}  // namespace onefold::sampling
