#include "onefold/ops/math.h"

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "ops/broadcasting.h"

namespace onefold {

using namespace ops;

namespace {

auto real_function(std::string_view name, UnaryFormula formula) {
  return unary(name, Domain::floating, formula, Numbers::become_tensors);
}

auto rounding(std::string name, UnaryFormula formula) {
  return Composite(std::move(name), [formula](const Tensor& input) {
    const Tensor x = convert(input, Domain::any);
    return is_floating(x.dtype()) ? stop_gradient(formula(x)) : x;
  });
}

}  // namespace

Tensor exp(const Tensor& x, Out out) {
  static const auto op = real_function("exp", of_one<Primitive::exp>);
  return op(x, out);
}

Tensor expm1(const Tensor& x, Out out) {
  static const auto op = real_function("expm1", of_one<Primitive::expm1>);
  return op(x, out);
}

Tensor log(const Tensor& x, Out out) {
  static const auto op = real_function("log", of_one<Primitive::log>);
  return op(x, out);
}

Tensor log1p(const Tensor& x, Out out) {
  static const auto op = real_function("log1p", of_one<Primitive::log1p>);
  return op(x, out);
}

Tensor sqrt(const Tensor& x, Out out) {
  static const auto op = real_function("sqrt", of_one<Primitive::sqrt>);
  return op(x, out);
}

Tensor rsqrt(const Tensor& x, Out out) {
  static const auto op = real_function("rsqrt", [](const Tensor& x) { return 1 / sqrt(x); });
  return op(x, out);
}

Tensor sin(const Tensor& x, Out out) {
  static const auto op = real_function("sin", of_one<Primitive::sin>);
  return op(x, out);
}

Tensor cos(const Tensor& x, Out out) {
  static const auto op = real_function("cos", of_one<Primitive::cos>);
  return op(x, out);
}

Tensor tan(const Tensor& x, Out out) {
  static const auto op = real_function("tan", [](const Tensor& x) { return sin(x) / cos(x); });
  return op(x, out);
}

Tensor tanh(const Tensor& x, Out out) {
  static const auto op = real_function("tanh", of_one<Primitive::tanh>);
  return op(x, out);
}

Tensor erf(const Tensor& x, Out out) {
  static const auto op = real_function("erf", of_one<Primitive::erf>);
  return op(x, out);
}

Tensor erfc(const Tensor& x, Out out) {
  static const auto op = real_function("erfc", of_one<Primitive::erfc>);
  return op(x, out);
}

Tensor atan2(const Tensor& x1, const Tensor& x2, Out out) {
  static const Binary op("atan2", Domain::floating, of_two<Primitive::atan2>, Numbers::become_tensors);
  return op(x1, x2, -1, out);
}

Tensor copysign(const Tensor& x1, const Tensor& x2, Out out) {
  static const Binary op("copysign", Domain::floating, of_two<Primitive::copysign>, Numbers::become_tensors);
  return op(x1, x2, -1, out);
}

Tensor floor(const Tensor& x, Out out) {
  static const auto op = rounding("floor", of_one<Primitive::floor>);
  return op(x, out);
}

Tensor ceil(const Tensor& x, Out out) {
  static const auto op = rounding("ceil", [](const Tensor& x) { return -floor(-x); });
  return op(x, out);
}

Tensor trunc(const Tensor& x, Out out) {
  static const auto op = rounding("trunc", [](const Tensor& x) { return copysign(floor(abs(x)), x); });
  return op(x, out);
}

Tensor round(const Tensor& x, Out out) {
  static const auto op = rounding("round", of_one<Primitive::round>);
  return op(x, out);
}

}  // namespace onefold
