#include "ops/accumulation.h"

#include <cmath>
#include <numbers>

#include "onefold/composite.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/transforms.h"
#include "ops/promotion.h"
#include "ops/shapes.h"

namespace onefold::ops {
namespace {

/// The layout of float32 or float64, or of a complex number's parts.
struct FloatFormat {
  explicit FloatFormat(DType dtype)
      : bits(real_dtype(dtype) == DType::float64 ? DType::int64 : DType::int32),
        fraction_bits(bits == DType::int64 ? 52 : 23),
        bias(bits == DType::int64 ? 1023 : 127) {}

  double smallest_normal() const { return std::ldexp(1.0, 1 - bias); }

  DType bits;
  int fraction_bits;
  int bias;
};

/// floor(log2(magnitude)), kept to where the power and its reciprocal are normal.
Tensor exponent_of(const Tensor& magnitude) {
  const FloatFormat format(magnitude.dtype());
  const Tensor biased = primitive::bitcast(magnitude, format.bits) >> format.fraction_bits;
  return minimum(maximum(biased - format.bias, 1 - format.bias), format.bias - 1);
}

/// 2^exponent, which must be a normal value of `real_dtype(dtype)`.
Tensor power_of_two(const Tensor& exponent, DType dtype) {
  const FloatFormat format(dtype);
  return primitive::bitcast((convert(exponent, format.bits) + format.bias) << format.fraction_bits, real_dtype(dtype));
}

/// Within a factor of sqrt(2) of |x|, and cheaper.
Tensor largest_part(const Tensor& x) { return is_complex(x.dtype()) ? maximum(abs(real(x)), abs(imag(x))) : abs(x); }

/// Each factor as rest * 2^exponent.
struct SplitFactors {
  Tensor rest;
  Tensor exponent;
  Tensor total_exponent;
};

/// Brings the factors near 1, so that no order of multiplying them overflows. What is left can still drift out of range
/// in a very long row, which then stays as it is.
SplitFactors split_factors(const Tensor& x, const Dims& axes) {
  const Tensor size = where(x == 0, 1, abs(stop_gradient(x)));  // a zero would hide the drift of the others
  const Tensor nearest = exponent_of(size * std::numbers::sqrt2);
  const Tensor trial = primitive::reduce(size * power_of_two(-nearest, x.dtype()), Reduction::prod, axes);
  const Tensor exponent = where(isfinite(trial) & (trial >= FloatFormat(x.dtype()).smallest_normal()), nearest, 0);
  return {x * power_of_two(-exponent, x.dtype()), exponent,
          primitive::reduce(convert(exponent, DType::int64), Reduction::sum, axes)};
}

}  // namespace

std::optional<DType> wider_dtype(DType dtype) {
  if (real_dtype(dtype) == DType::float64 || !default_device().has(DType::float64)) return std::nullopt;
  return promote_types(dtype, DType::float64);
}

Tensor widened(const Tensor& x) {
  return convert(x, wider_dtype(x.dtype()).value_or(promote_types(x.dtype(), DType::float32)));
}

Tensor working(const Tensor& x) { return convert(x, promote_types(promoted({x}, Domain::any), DType::float32)); }

Tensor wide_sum(const Tensor& x, const Dims& axes) { return primitive::reduce(widened(x), Reduction::sum, axes); }

Tensor wide_mean(const Tensor& x, const Dims& axes) { return wide_sum(x, axes) / count_over(x, axes); }

Tensor wide_product(const Tensor& x, const Dims& axes) {
  static const Composite op(
      "product",
      [](const Tensor& x, const Dims& axes) {
        const auto [rest, exponent, total_exponent] = split_factors(x, axes);
        // Beside a zero only the signs count, and the others could overflow before they meet it.
        const Tensor has_zero = primitive::reduce(convert(x == 0, DType::int64), Reduction::sum, axes) > 0;
        const Tensor factors = where(has_zero & isfinite(x) & (x != 0), sign(x), rest);
        return times_power_of_two(primitive::reduce(factors, Reduction::prod, axes), total_exponent);
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& x, const Dims& axes) {
        const auto [rest, exponent, total_exponent] = split_factors(x, axes);
        const auto product = [&](const Tensors& in) {
          return Tensors{primitive::reduce(in[0], Reduction::prod, axes)};
        };
        const Tensor by_rest = vjp(product, {rest}).pullback({gradient})[0];
        return Tensors{times_power_of_two(by_rest, total_exponent - exponent)};
      });
  return op(widened(x), axes);
}

// Three steps cross the whole range.
Tensor times_power_of_two(Tensor x, Tensor exponent) {
  const FloatFormat format(x.dtype());
  for (int step = 0; step < 3; ++step) {
    const Tensor part = minimum(maximum(exponent, 1 - format.bias), format.bias);
    x = x * power_of_two(part, x.dtype());
    exponent = exponent - part;
  }
  return x;
}

Tensor squared_magnitude(const Tensor& x) {
  return is_complex(x.dtype()) ? square(real(x)) + square(imag(x)) : square(x);
}

Scaled in_safe_range(const Tensor& x, const Dims& axes, const Tensor& floor) {
  if (wider_dtype(x.dtype())) return {.values = x, .unit = 1};
  const Tensor wide = widened(x);
  const Tensor largest = primitive::reduce(largest_part(stop_gradient(wide)), Reduction::max, axes);
  const Tensor unit = power_of_two(exponent_of(maximum(largest, stop_gradient(floor))), wide.dtype());
  return {.values = wide * (1 / unit), .unit = unit};
}

Tensor centered(const Tensor& x, const Dims& axes) {
  const Tensor deviation = widened(x) - wide_mean(x, axes);
  // Without spare digits the mean is rounded at the size of x, which may dwarf the deviations.
  return wider_dtype(x.dtype()) ? deviation : deviation - wide_mean(deviation, axes);
}

Tensor extreme_part(const Tensor& factor) {
  constexpr double extreme = 0x1p100;
  const Tensor size = abs(stop_gradient(factor));
  const Tensor one = convert(1, factor.dtype());
  return where(size > extreme, extreme, where((size < 1 / extreme) & (size > 0), 1 / extreme, one));
}

Tensor times(const Tensor& x, const Tensor& factor) {
  const DType dtype = real_dtype(x.dtype());
  if (factor.dtype() == dtype) return x * factor;
  const Tensor first = extreme_part(factor);
  return x * convert(first, dtype) * convert(factor / first, dtype);
}

Tensor reduced(const Tensor& kept, const Dims& axes, bool keepdims) {
  return keepdims ? kept : primitive::reshape(kept, dropped_shape(kept.shape(), axes));
}

void check_not_empty(const Tensor& x, const Dims& axes) {
  check(count_over(x, axes) > 0, ErrorKind::shape, "the reduced axes must not be empty, got axes ", axes, " of shape ",
        x.shape());
}

}  // namespace onefold::ops
