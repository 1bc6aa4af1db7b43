#include "ops/support/accumulation.h"

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/primitives.h"
#include "onefold/transforms.h"
#include "ops/support/exponents.h"
#include "ops/support/promotion.h"
#include "ops/support/shapes.h"

namespace onefold::ops {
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

// As in Blue's method, there is a sum for ordinary, for huge and for tiny rows. Here each takes every element.
Scaled sum_of_squares(const Tensor& x, const Dims& axes) {
  if (real_dtype(x.dtype()) != DType::float64) {
    const auto [values, unit] = in_safe_range(x, axes);
    return {wide_sum(squared_magnitude(widened(values)), axes), unit};
  }
  constexpr double unit = 0x1p600;
  const Tensor plain = wide_sum(squared_magnitude(x), axes);
  // The offset is lost in a huge row. It keeps an ordinary one from underflowing, which is slow on some processors.
  const Tensor of_huge = wide_sum(squared_magnitude(x * (1 / unit) + 0x1p-500), axes);
  const Tensor of_tiny = wide_sum(squared_magnitude(x * unit), axes);
  const Tensor is_huge = plain > 0x1p1000, is_tiny = plain < 0x1p-900;
  return {where(is_huge, of_huge, where(is_tiny, of_tiny, plain)),
          where(is_huge, unit, where(is_tiny, 1 / unit, convert(1, DType::float64)))};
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
