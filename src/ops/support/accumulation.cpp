#include "ops/support/accumulation.h"

#include <algorithm>
#include <numbers>

#include "onefold/composite.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/transforms.h"
#include "ops/support/exponents.h"
#include "ops/support/promotion.h"
#include "ops/support/shapes.h"

namespace onefold::ops {
namespace {

/// rest * 2^exponent.
struct Split {
  Tensor rest;
  Tensor exponent;
};

/// `x`, with 1 for the factors that no scale changes. It is a constant to gradients.
Tensor scalable(const Tensor& x) { return where(isfinite(x) & (x != 0), stop_gradient(x), 1); }

Tensor nearest_exponent(const Tensor& x) { return exponent_of(abs(x) * std::numbers::sqrt2); }

/// Brings each magnitude within a factor of sqrt(2) of 1. Subnormal and huge ones need the second step.
Split near_one(const Tensor& x) {
  const Tensor size = scalable(x);
  const Tensor first = exponent_of(largest_part(size));
  const Tensor scale = power_of_two(-first, x.dtype());
  const Tensor second = nearest_exponent(size * scale);
  return {x * scale * power_of_two(-second, x.dtype()), convert(first + second, DType::int64)};
}

/// The products of up to `most` neighbours along `axis`.
Tensor partial_products(const Tensor& x, int axis, std::int64_t most) {
  const auto along = [](const Tensor& t, int which) { return primitive::reduce(t, Reduction::prod, {which}); };
  const std::int64_t length = x.shape(axis);
  const std::int64_t runs = length / most;
  if (length <= most) return along(x, axis);
  const Dims in_runs{sizes_of(x.shape(), 0, axis).product(), runs, most,
                     sizes_of(x.shape(), axis + 1, x.ndim()).product()};
  Tensor whole = primitive::reshape(along(primitive::reshape(narrowed(x, axis, 0, runs * most), in_runs), 2),
                                    spliced(x.shape(), axis, axis + 1, {runs}));
  if (length % most == 0) return whole;
  return primitive::concat(Tensors{whole, along(narrowed(x, axis, runs * most, length % most), axis)}, axis);
}

/// The product of factors that are `near_one`. It goes in runs too short to leave the range, in any order, and brings
/// the product of each back near 1.
Split product_in_runs(Tensor factors, const Dims& axes) {
  const std::int64_t most = (FloatFormat(factors.dtype()).bias + 1) / 2;
  Tensor sizes = scalable(factors);  // a zero would hide the drift of the others from their gradients
  Tensor exponent = 0;
  while (factors.size() > 0 && count_over(factors, axes) > most) {
    const auto axis = static_cast<int>(std::ranges::max(axes, {}, [&](std::int64_t i) { return factors.shape(i); }));
    sizes = partial_products(sizes, axis, most);
    const Tensor drift = nearest_exponent(sizes);
    const Tensor scale = power_of_two(-drift, factors.dtype());
    factors = partial_products(factors, axis, most) * scale;
    sizes = sizes * scale;
    exponent = exponent + primitive::reduce(convert(drift, DType::int64), Reduction::sum, axes);
  }
  return {primitive::reduce(factors, Reduction::prod, axes), exponent};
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
        const Split factors = near_one(x);
        const Split product = product_in_runs(factors.rest, axes);
        return times_power_of_two(product.rest,
                                  product.exponent + primitive::reduce(factors.exponent, Reduction::sum, axes));
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& x, const Dims& axes) {
        const Split factors = near_one(x);
        const Split seed = near_one(gradient);
        Tensor total = seed.exponent + primitive::reduce(factors.exponent, Reduction::sum, axes);
        const auto rest_of_product = [&](const Tensors& in) {
          const Split product = product_in_runs(in[0], axes);
          total = total + product.exponent;
          return Tensors{product.rest};
        };
        const Tensor by_rest = vjp(rest_of_product, {factors.rest}).pullback({seed.rest})[0];
        return Tensors{times_power_of_two(by_rest, total - factors.exponent)};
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
