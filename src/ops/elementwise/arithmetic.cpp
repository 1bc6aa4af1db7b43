#include "onefold/ops/arithmetic.h"

#include <cmath>

#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/math.h"
#include "ops/elementwise/complex_math.h"
#include "ops/support/broadcasting.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/sampling.h"

namespace onefold {

using namespace ops;

namespace {

/// `Which` on numbers, and its logical counterpart on bool.
template <Primitive Which, Primitive OnBool>
Tensor or_on_bool(const Tensor& a, const Tensor& b) {
  return primitive::elementwise(a.dtype() == DType::bool_ ? OnBool : Which, {a, b});
}

/// `or_on_bool`, for a primitive that needs an order.
template <Primitive Which, Primitive OnBool>
Tensor extremum(const Tensor& a, const Tensor& b) {
  check(!is_complex(a.dtype()), ErrorKind::dtype, "the dtype must be real, got ", a.dtype());
  return or_on_bool<Which, OnBool>(a, b);
}

Tensor nonzero_divisor(const Tensor& b) { return primitive::require(b, b != 0, Requirement::nonzero_divisor); }

/// Whether a division that rounded toward zero, and left `rest`, rounded up.
Tensor rounded_up(const Tensor& rest, const Tensor& divisor) { return (rest != 0) & ((rest < 0) ^ (divisor < 0)); }

/// Where the signs differ, a dividend that is 1 nearer to zero gives a truncated quotient that is 1 too large.
Tensor integer_floor_divide(const Tensor& a, const Tensor& b) {
  if (is_unsigned(a.dtype())) return of_two<Primitive::div>(a, nonzero_divisor(b));
  const Tensor signs_differ = where(a == 0, a, a ^ b) < 0;
  const Tensor quotient = of_two<Primitive::div>(where(signs_differ, a + sign(b), a), nonzero_divisor(b));
  return where(signs_differ, quotient - 1, quotient);
}

/// The quotient may have been rounded up to a whole number. A fused multiply-add shows that, by its exact sign.
Tensor floating_floor_divide(const Tensor& a, const Tensor& b) {
  const Tensor whole = floor(a / b);
  const Tensor rest = where(isinf(b), 0, primitive::elementwise(Primitive::fma, {-whole, b, a}));
  return whole - rounded_up(rest, b);
}

Tensor integer_remainder(const Tensor& a, const Tensor& b) {
  const Tensor rest = of_two<Primitive::rem>(a, nonzero_divisor(b));
  return is_unsigned(a.dtype()) ? rest : where(where(rest == 0, rest, rest ^ b) < 0, rest + b, rest);
}

/// Works on the divisor's side of zero, where adding 0 gives a zero its sign and leaves its gradient alone.
Tensor floating_remainder(const Tensor& a, const Tensor& b) {
  const Tensor side = copysign(1, stop_gradient(b));
  const Tensor rest = side * of_two<Primitive::rem>(a, b);
  return side * (rest + where(rest < 0, side * b, 0));
}

Tensor power(const Tensor& base, const Tensor& exponent) {
  if (is_complex(base.dtype())) return complex_pow(base, exponent);
  if (is_floating(base.dtype())) return of_two<Primitive::pow>(base, exponent);
  return of_two<Primitive::pow>(base, primitive::require(exponent, exponent >= 0, Requirement::nonnegative_exponent));
}

/// The exponents that are worth a formula of their own, from -1 up. Each has the special cases of `pow`.
constexpr std::array<BinaryFormula, 5> small_powers{
    [](const Tensor& x, const Tensor& exponent) { return is_inexact(x.dtype()) ? 1 / x : power(x, exponent); },
    [](const Tensor& x, const Tensor&) { return ones_like(x); },
    [](const Tensor& x, const Tensor&) { return x; },
    [](const Tensor& x, const Tensor&) { return x * x; },
    [](const Tensor& x, const Tensor&) { return x * x * x; },
};

/// By repeated squaring, which is exact on the axes and for small integers, where the logarithm's angle is not.
Tensor whole_complex_power(const Tensor& x, std::int64_t exponent) {
  Tensor factor = exponent < 0 ? 1 / x : x;
  Tensor result;
  for (std::int64_t rest = std::abs(exponent); rest > 0; rest /= 2, factor = factor * factor) {
    if (rest % 2 != 0) result = result.defined() ? result * factor : factor;
  }
  return result;
}

/// Bounds take the dtype of `x` as host numbers would.
DType clipped_dtype(const Tensor& x, const Tensor& min, const Tensor& max) {
  const DType all = promoted({x, min.defined() ? min : x, max.defined() ? max : x}, Domain::numeric);
  return kind_of(all) == kind_of(x.dtype()) && !x.is_number() ? x.dtype() : all;
}

/// A bound in `dtype`. Integers beyond it saturate, where wrapping would turn the bound around.
Tensor bound_in(const Tensor& bound, DType dtype) {
  if (!is_integer(bound.dtype()) || !is_integer(dtype) || bound.dtype() == dtype) return convert(bound, dtype);
  const Tensor lowest = convert(-HUGE_VAL, dtype);
  return where(is_below(bound, dtype), lowest, where(is_above(bound, dtype), ~lowest, convert(bound, dtype)));
}

/// `bound` where `x` is not `inside` it, unless `x` is NaN. So a bound that is NaN takes every other place.
Tensor confined(const Tensor& x, const Tensor& inside, const Tensor& bound) {
  return where(inside, x,
               is_floating(x.dtype()) ? where(x == x, bound, x) : bound);  // NOLINT(misc-redundant-expression)
}

}  // namespace

Tensor add(const Tensor& x1, const Tensor& x2, std::int64_t axis, Out out) {
  static const Binary op("add", Domain::any, or_on_bool<Primitive::add, Primitive::bit_or>);
  return op(x1, x2, axis, out);
}

Tensor subtract(const Tensor& x1, const Tensor& x2, std::int64_t axis, Out out) {
  static const Binary op("subtract", Domain::complex_numeric, of_two<Primitive::sub>);
  return op(x1, x2, axis, out);
}

Tensor multiply(const Tensor& x1, const Tensor& x2, std::int64_t axis, Out out) {
  static const Binary op("multiply", Domain::any, or_on_bool<Primitive::mul, Primitive::bit_and>);
  return op(x1, x2, axis, out);
}

Tensor divide(const Tensor& x1, const Tensor& x2, std::int64_t axis, Out out) {
  static const Binary op("divide", Domain::complex_floating, of_two<Primitive::div>);
  return op(x1, x2, axis, out);
}

Tensor floor_divide(const Tensor& x1, const Tensor& x2, std::int64_t axis, Out out) {
  static const Binary op("floor_divide", Domain::numeric, [](const Tensor& a, const Tensor& b) {
    return is_floating(a.dtype()) ? stop_gradient(floating_floor_divide(a, b)) : integer_floor_divide(a, b);
  });
  return op(x1, x2, axis, out);
}

Tensor remainder(const Tensor& x1, const Tensor& x2, std::int64_t axis, Out out) {
  static const Binary op("remainder", Domain::numeric, [](const Tensor& a, const Tensor& b) {
    return is_floating(a.dtype()) ? floating_remainder(a, b) : integer_remainder(a, b);
  });
  return op(x1, x2, axis, out);
}

Tensor maximum(const Tensor& x1, const Tensor& x2, std::int64_t axis, Out out) {
  static const Binary op("maximum", Domain::any, extremum<Primitive::max, Primitive::bit_or>);
  return op(x1, x2, axis, out);
}

Tensor minimum(const Tensor& x1, const Tensor& x2, std::int64_t axis, Out out) {
  static const Binary op("minimum", Domain::any, extremum<Primitive::min, Primitive::bit_and>);
  return op(x1, x2, axis, out);
}

Tensor pow(const Tensor& x1, const Tensor& x2, std::int64_t axis, Out out) {
  const auto define = [](BinaryFormula formula) { return Binary("pow", Domain::complex_numeric, formula); };
  static const Binary general = define(power);
  static const auto small = std::apply([&](auto... formula) { return std::array{define(formula)...}; }, small_powers);
  static const Composite whole("pow", whole_complex_power);
  constexpr double most_factors = 100;
  if (const std::optional<double> exponent = known_value(x2)) {
    for (int i = 0; i < std::ssize(small); ++i) {
      if (exponent == i - 1) return small[i](x1, x2, axis, out);
    }
    const bool is_whole = is_integer(x2.dtype()) && std::abs(*exponent) <= most_factors;
    if (is_whole && axis == -1 && x1.defined() && is_complex(x1.dtype()) && !x1.is_number()) {
      return whole(x1, static_cast<std::int64_t>(*exponent), out);
    }
  }
  return general(x1, x2, axis, out);
}

Tensor negative(const Tensor& x, Out out) {
  static const auto op = unary("negative", Domain::complex_numeric, of_one<Primitive::neg>);
  return op(x, out);
}

Tensor positive(const Tensor& x, Out out) {
  static const auto op = unary("positive", Domain::complex_numeric, [](const Tensor& x) { return x; });
  return op(x, out);
}

Tensor abs(const Tensor& x, Out out) {
  static const auto op = unary("abs", Domain::complex_numeric, [](const Tensor& x) {
    return is_complex(x.dtype()) ? complex_abs(x) : of_one<Primitive::abs>(x);
  });
  return op(x, out);
}

Tensor sign(const Tensor& x, Out out) {
  static const auto op = unary("sign", Domain::complex_numeric, [](const Tensor& x) {
    if (is_complex(x.dtype())) return complex_sign(x);
    if (is_floating(x.dtype())) return where(x > 0, 1, where(x < 0, -1, abs(stop_gradient(x))));
    return minimum(is_unsigned(x.dtype()) ? x : maximum(x, -1), 1);
  });
  return op(x, out);
}

Tensor square(const Tensor& x, Out out) {
  static const auto op = unary("square", Domain::complex_numeric, [](const Tensor& x) { return x * x; });
  return op(x, out);
}

Tensor reciprocal(const Tensor& x, Out out) {
  static const auto op = unary("reciprocal", Domain::complex_floating, [](const Tensor& x) { return 1 / x; });
  return op(x, out);
}

Tensor clip(const Tensor& x, const Tensor& min, const Tensor& max, Out out) {
  static const Composite op("clip", keeping_numbers([](const Tensor& x, const Tensor& min, const Tensor& max) {
                              const DType dtype = clipped_dtype(x, min, max);
                              Tensor result = convert(x, dtype);
                              if (min.defined()) {
                                const Tensor bound = bound_in(min, dtype);
                                result = confined(result, result >= bound, bound);
                              }
                              if (max.defined()) {
                                const Tensor bound = bound_in(max, dtype);
                                result = confined(result, result <= bound, bound);
                              }
                              return result;
                            }));
  return op(x, min, max, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  constexpr ValueRange divisor{.low = -9, .high = 9, .nonzero = true, .refused = 0};
  constexpr ValueRange exponent{.low = 0, .high = 4, .refused = -1};
  for (const char* name : {"add", "subtract", "multiply"}) sample(name, {wide, wide}, each);
  sample("divide", {wide, not_zero}, each);
  for (const char* name : {"floor_divide", "remainder"}) sample(name, {wide, divisor}, each);
  for (const char* name : {"maximum", "minimum"}) sample(name, {small, small}, each_extremum);
  sample("pow", {above_zero, exponent}, {.ulps = 16, .elementwise = true});
  for (const char* name : {"negative", "positive", "abs", "square"}) sample(name, {wide}, each);
  sample("sign", {small}, each);
  sample("reciprocal", {not_zero}, each);
  sample("clip", {small, {-4, 1}, {1, 4}}, each_extremum);
});

}  // namespace onefold::sampling
