#include "onefold/ops/nan_reduction.h"

#include <cmath>

#include "onefold/ops/math.h"
#include "onefold/ops/reduction.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/loss_terms.h"
#include "ops/support/ordering.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

Tensor filled(const Tensor& x, double value) { return is_inexact(x.dtype()) ? where(isnan(x), value, x) : x; }

/// How many elements are not NaN, in a wide real dtype.
Tensor count_left(const Tensor& x, const Dims& axes) {
  const Tensor ones = convert(~isnan(x), counting_dtype(count_over(x, axes)));
  return convert(primitive::reduce(ones, Reduction::sum, axes), real_dtype(widened(x).dtype()));
}

template <Reduction Which>
Tensor accumulated(const Tensor& x, const Axes& axis, bool keepdims, std::optional<DType> dtype) {
  return Which == Reduction::sum ? sum(filled(x, 0), axis, keepdims, dtype) : prod(filled(x, 1), axis, keepdims, dtype);
}

Tensor mean_left(const Tensor& input, const Axes& axis, bool keepdims) {
  const Tensor x = convert(input, Domain::any);
  const Dims axes = axis.normalized(x.ndim());
  const Tensor count = count_left(x, axes);
  const Tensor means =
      without_overflow(filled(x, 0), [&](const Tensor& terms) { return wide_sum(terms, axes) / count; });
  return reduced(convert(means, admitted(x.dtype(), Domain::complex_floating)), axes, keepdims);
}

template <bool TakesRoot>
Tensor spread_left(const Tensor& input, const Axes& axis, bool keepdims, double correction) {
  const Tensor x = convert(input, Domain::any);
  const Dims axes = axis.normalized(x.ndim());
  const Tensor count = count_left(x, axes);
  const auto less_mean = [&](const Tensor& wide) { return where(isnan(x), 0, wide - wide_sum(wide, axes) / count); };
  const auto [values, unit] = in_safe_range(filled(x, 0), axes);
  Tensor deviation = less_mean(widened(values));
  // As in `centered`.
  if (!wider_dtype(x.dtype())) deviation = less_mean(deviation);
  const Tensor degrees = where(count > correction, count - correction, NAN);
  const Tensor variance = wide_sum(squared_magnitude(deviation), axes) / degrees;
  const auto root = [](const Tensor& square) { return sqrt(square); };
  const Tensor spread = (TakesRoot ? unless_zero(variance, root) : variance * unit) * unit;
  return reduced(convert(spread, admitted(real_dtype(x.dtype()), Domain::floating)), axes, keepdims);
}

template <Reduction Which>
Tensor extreme_left(const Tensor& x, const Axes& axis, bool keepdims) {
  check_ordered(x);
  Tensor extreme =
      Which == Reduction::max ? max(filled(x, -HUGE_VAL), axis, keepdims) : min(filled(x, HUGE_VAL), axis, keepdims);
  return is_floating(x.dtype()) ? where(all(isnan(x), axis, keepdims), NAN, extreme) : extreme;
}

template <Reduction Which>
Tensor position_left(const Tensor& x, const Axes& axis, bool keepdims) {
  if (!is_floating(x.dtype())) return Which == Reduction::max ? argmax(x, axis, keepdims) : argmin(x, axis, keepdims);
  const Tensor extreme = working(extreme_left<Which>(x, axis, true));
  return argmax(working(x) == checked(extreme, isnan(extreme), Requirement::row_has_number), axis, keepdims);
}

}  // namespace

Tensor nansum(const Tensor& x, const Axes& axis, bool keepdims, std::optional<DType> dtype, Out out) {
  static const Composite op("nansum", accumulated<Reduction::sum>);
  return op(x, axis, keepdims, dtype, out);
}

Tensor nanprod(const Tensor& x, const Axes& axis, bool keepdims, std::optional<DType> dtype, Out out) {
  static const Composite op("nanprod", accumulated<Reduction::prod>);
  return op(x, axis, keepdims, dtype, out);
}

Tensor nanmean(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const Composite op("nanmean", keeping_numbers(mean_left));
  return op(x, axis, keepdims, out);
}

Tensor nanvar(const Tensor& x, const Axes& axis, bool keepdims, double correction, Out out) {
  static const Composite op("nanvar", keeping_numbers(spread_left<false>));
  return op(x, axis, keepdims, correction, out);
}

Tensor nanstd(const Tensor& x, const Axes& axis, bool keepdims, double correction, Out out) {
  static const Composite op("nanstd", keeping_numbers(spread_left<true>));
  return op(x, axis, keepdims, correction, out);
}

Tensor nanmax(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const Composite op("nanmax", keeping_numbers(extreme_left<Reduction::max>));
  return op(x, axis, keepdims, out);
}

Tensor nanmin(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const Composite op("nanmin", keeping_numbers(extreme_left<Reduction::min>));
  return op(x, axis, keepdims, out);
}

Tensor nanargmax(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const Composite op("nanargmax", position_left<Reduction::max>);
  return op(x, axis, keepdims, out);
}

Tensor nanargmin(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const Composite op("nanargmin", position_left<Reduction::min>);
  return op(x, axis, keepdims, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  const Arguments last_axis{{"axis", -1}};
  for (const char* name : {"nansum", "nanmean"}) sample(name, {small}, summed, last_axis);
  sample("nanprod", {near_one}, {.ulps = 256}, last_axis);
  for (const char* name : {"nanvar", "nanstd"}) sample(name, {small}, rounded, last_axis);
  for (const char* name : {"nanmax", "nanmin"}) sample(name, {wide}, extremum, last_axis);
  for (const char* name : {"nanargmax", "nanargmin"}) sample(name, {wide}, exact, last_axis);
});

}  // namespace onefold::sampling
