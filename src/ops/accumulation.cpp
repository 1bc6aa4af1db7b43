#include "ops/accumulation.h"

#include <cmath>
#include <limits>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "ops/promotion.h"
#include "ops/shapes.h"

namespace onefold::ops {
namespace {

/// The power of two at or below `magnitude`, kept to where it and its reciprocal are normal.
Tensor power_of_two_below(const Tensor& magnitude) {
  const DType dtype = magnitude.dtype();
  const bool is_double = dtype == DType::float64;
  const DType bits = is_double ? DType::int64 : DType::int32;
  const double smallest = is_double ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
  const Tensor exponent_mask = primitive::bitcast(convert(HUGE_VAL, dtype), bits);
  const Tensor power = primitive::bitcast(primitive::bitcast(magnitude, bits) & exponent_mask, dtype);
  return clip(power, smallest, 1 / smallest);
}

}  // namespace

std::optional<DType> wider_dtype(DType dtype) {
  return dtype == DType::float64 ? std::nullopt : std::optional(DType::float64);
}

Tensor widened(const Tensor& x) { return convert(x, wider_dtype(x.dtype()).value_or(x.dtype())); }

Tensor working(const Tensor& x) { return convert(x, promote_types(promoted({x}, Domain::floating), DType::float32)); }

Tensor wide_sum(const Tensor& x, const Dims& axes) { return primitive::reduce(widened(x), Reduction::sum, axes); }

Tensor wide_mean(const Tensor& x, const Dims& axes) { return wide_sum(x, axes) / count_over(x, axes); }

Tensor largest_magnitude(const Tensor& x, const Dims& axes) {
  return primitive::reduce(abs(stop_gradient(x)), Reduction::max, axes);
}

Scaled in_safe_range(const Tensor& x, const Dims& axes, const Tensor& floor) {
  if (wider_dtype(x.dtype())) return {.values = x, .unit = 1};
  const Tensor unit = power_of_two_below(maximum(largest_magnitude(x, axes), stop_gradient(floor)));
  return {.values = x * (1 / unit), .unit = unit};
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
  if (factor.dtype() == x.dtype()) return x * factor;
  const Tensor first = extreme_part(factor);
  return x * convert(first, x.dtype()) * convert(factor / first, x.dtype());
}

Tensor reduced(const Tensor& kept, const Dims& axes, bool keepdims) {
  return keepdims ? kept : primitive::reshape(kept, dropped_shape(kept.shape(), axes));
}

void check_not_empty(const Tensor& x, const Dims& axes) {
  check(count_over(x, axes) > 0, ErrorKind::shape, "the reduced axes must not be empty, got axes ", axes, " of shape ",
        x.shape());
}

}  // namespace onefold::ops
