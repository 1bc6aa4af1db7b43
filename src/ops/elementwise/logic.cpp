#include "onefold/ops/logic.h"

#include <cmath>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/complex.h"
#include "onefold/ops/math.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"

namespace onefold {

using namespace ops;

namespace {

/// -1 converts to true, and to all ones in every integer dtype.
Tensor inverted(const Tensor& x) { return x ^ convert(-1, x.dtype()); }

Tensor infinite(const Tensor& x) {
  if (!is_inexact(x.dtype())) return not_equal(x, x);
  return is_complex(x.dtype()) ? infinite(real(x)) | infinite(imag(x)) : abs(x) == HUGE_VAL;
}

Tensor bounded(const Tensor& x) {
  if (!is_inexact(x.dtype())) return equal(x, x);
  return is_complex(x.dtype()) ? bounded(real(x)) & bounded(imag(x)) : abs(x) < HUGE_VAL;
}

DType selected_dtype(const Tensor& condition, const Tensor& x1, const Tensor& x2) {
  return condition.is_number() ? operand_dtype({x1, x2}, Domain::any) : promoted({x1, x2}, Domain::any);
}

}  // namespace

Tensor where(const Tensor& condition, const Tensor& x1, const Tensor& x2, Out out) {
  static const Composite op("where", [](const Tensor& condition, const Tensor& x1, const Tensor& x2) {
    const DType dtype = selected_dtype(condition, x1, x2);
    const Dims shape = broadcast_shape(condition.shape(), broadcast_shape(x1.shape(), x2.shape()));
    const auto operand = [&](const Tensor& x, DType as) { return stretched(convert(x, as), shape); };
    const Tensor result = primitive::elementwise(
        Primitive::select, {operand(condition, DType::bool_), operand(x1, dtype), operand(x2, dtype)});
    return number_if_all_are({condition, x1, x2}, result);
  });
  if (!is_integer_number(x1) && !is_integer_number(x2)) return op(condition, x1, x2, out);
  return blaming("where", [&] {
    const DType dtype = selected_dtype(condition, x1, x2);
    return op(condition, fitting(x1, dtype), fitting(x2, dtype), out);
  });
}

Tensor logical_and(const Tensor& x1, const Tensor& x2, Out out) {
  static const Binary op("logical_and", Domain::truth, of_two<Primitive::bit_and>);
  return op(x1, x2, -1, out);
}

Tensor logical_or(const Tensor& x1, const Tensor& x2, Out out) {
  static const Binary op("logical_or", Domain::truth, of_two<Primitive::bit_or>);
  return op(x1, x2, -1, out);
}

Tensor logical_xor(const Tensor& x1, const Tensor& x2, Out out) {
  static const Binary op("logical_xor", Domain::truth, of_two<Primitive::bit_xor>);
  return op(x1, x2, -1, out);
}

Tensor logical_not(const Tensor& x, Out out) {
  static const auto op = unary("logical_not", Domain::truth, inverted);
  return op(x, out);
}

Tensor bitwise_and(const Tensor& x1, const Tensor& x2, Out out) {
  static const Binary op("bitwise_and", Domain::bits, of_two<Primitive::bit_and>);
  return op(x1, x2, -1, out);
}

Tensor bitwise_or(const Tensor& x1, const Tensor& x2, Out out) {
  static const Binary op("bitwise_or", Domain::bits, of_two<Primitive::bit_or>);
  return op(x1, x2, -1, out);
}

Tensor bitwise_xor(const Tensor& x1, const Tensor& x2, Out out) {
  static const Binary op("bitwise_xor", Domain::bits, of_two<Primitive::bit_xor>);
  return op(x1, x2, -1, out);
}

Tensor bitwise_invert(const Tensor& x, Out out) {
  static const auto op = unary("bitwise_invert", Domain::bits, inverted);
  return op(x, out);
}

Tensor bitwise_left_shift(const Tensor& x1, const Tensor& x2, Out out) {
  static const Binary op("bitwise_left_shift", Domain::integer, of_two<Primitive::shl>);
  return op(x1, x2, -1, out);
}

Tensor bitwise_right_shift(const Tensor& x1, const Tensor& x2, Out out) {
  static const Binary op("bitwise_right_shift", Domain::integer, of_two<Primitive::shr>);
  return op(x1, x2, -1, out);
}

Tensor isnan(const Tensor& x, Out out) {
  static const auto op = unary("isnan", Domain::any, [](const Tensor& x) { return not_equal(x, x); });
  return op(x, out);
}

Tensor isinf(const Tensor& x, Out out) {
  static const auto op = unary("isinf", Domain::any, infinite);
  return op(x, out);
}

Tensor isfinite(const Tensor& x, Out out) {
  static const auto op = unary("isfinite", Domain::any, bounded);
  return op(x, out);
}

Tensor signbit(const Tensor& x, Out out) {
  static const auto op = unary("signbit", Domain::any, [](const Tensor& x) {
    return is_inexact(x.dtype()) ? copysign(1, x) < 0 : x < convert(0, x.dtype());
  });
  return op(x, out);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands choices(const Dims& s) { return {{s, unit, DType::bool_}, {s, wide}, {s, wide}}; }

static const StatedSamples stated([](Sampler& sample) {
  sample("where", choices, each);
  for (const char* name : {"logical_and", "logical_or", "logical_xor"}) sample(name, {wide, unit}, each);
  sample("logical_not", {unit}, each);
  for (const char* name : {"bitwise_and", "bitwise_or", "bitwise_xor"}) sample(name, {wide, wide}, each);
  sample("bitwise_invert", {wide}, each);
  for (const char* name : {"bitwise_left_shift", "bitwise_right_shift"}) sample(name, {wide, {0, 9}}, each);
});

}  // namespace onefold::sampling
