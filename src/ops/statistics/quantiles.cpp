// Medians and quantiles.

#include <algorithm>
#include <array>
#include <cmath>

#include "onefold/ops/creation.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "onefold/ops/searching.h"
#include "onefold/ops/sorting.h"
#include "onefold/ops/statistics.h"
#include "ops/statistics/between.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/loss_terms.h"
#include "ops/support/ordering.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

enum class Method : std::uint8_t { linear, midpoint, lower, higher, nearest };

Method method_named(std::string_view operator_name, std::string_view name) {
  constexpr std::array<std::string_view, 5> names{"linear", "midpoint", "lower", "higher", "nearest"};
  const auto* found = std::ranges::find(names, name);
  blaming(operator_name, [&] {
    check(found != names.end(), ErrorKind::value,
          R"(method must be "linear", "midpoint", "lower", "higher" or "nearest", got ")", name, '"');
  });
  return static_cast<Method>(found - names.begin());
}

/// The other axes, and then the sorted elements of `axes`.
Tensor sorted_lines(const Tensor& x, const Dims& axes) {
  Dims order = dropped_shape(axis_range(0, x.ndim()), axes);
  for (const std::int64_t axis : axes) order.push_back(axis);
  Dims shape = dropped_shape(x.shape(), axes);
  shape.push_back(count_over(x, axes));
  return sort(reshape(permute_dims(is_half(x.dtype()) ? working(x) : x, order), shape));
}

/// q * last, along the last axis of `sorted`.
Tensor positions_of(const Tensor& q, const Tensor& last, const Tensor& sorted) {
  const int rank = sorted.ndim();
  const Tensor share =
      reshape(convert(q, widened(sorted).dtype()), spliced(Dims::filled(rank, 1), rank - 1, rank, {q.size()}));
  Tensor position = checked(share, ~((share >= 0) & (share <= 1)), Requirement::quantile_in_range) * last;
  if ((q.dtype() == DType::float64 && share.dtype() == DType::float64) || !is_floating(q.dtype())) return position;
  // 0.7 in float32 is a little less than 0.7, and must still find element 7 of 11.
  const double rounding = q.dtype() == DType::bfloat16 ? 0x1p-8 : q.dtype() == DType::float16 ? 0x1p-11 : 0x1p-23;
  const Tensor shift = stop_gradient(0.5 * round(2 * position) - position);
  return position + where(abs(shift) <= rounding * position, shift, 0);
}

Tensor quantiles(const Tensor& input, const Tensor& q, const Axes& axis, bool keepdims, Method method, bool skips_nan) {
  for (const Tensor& operand : {input, q}) check_ordered(operand);
  const Tensor x = convert(input, Domain::any);
  const Dims axes = axis.normalized(x.ndim());
  check_not_empty(x, axes);
  const Tensor sorted = sorted_lines(x, axes);
  const int along = sorted.ndim() - 1;
  const std::int64_t count = sorted.shape(along);
  const bool has_nan = is_floating(x.dtype());
  const Tensor last =
      skips_nan && has_nan ? maximum(count_nonzero(~isnan(sorted), along, true) - 1, 0) : Tensor(count - 1);
  const Tensor position = positions_of(q, last, sorted);
  check(position.dtype() == DType::float64 || count <= 1 << 23, ErrorKind::shape,
        "a device without float64 can place a quantile among at most 2^23 elements, got ", count, ": use the CPU");
  const auto at = [&](const Tensor& whole) {
    return take_along_axis(sorted, minimum(convert(whole, DType::int64), last));
  };

  Tensor result;
  DType dtype = x.dtype();
  if (method == Method::linear || method == Method::midpoint) {
    const Tensor below = floor(position);
    const Tensor share = method == Method::linear ? position - below : 0.5 * (ceil(position) - below);
    result = between(widened(at(below)), widened(at(below + 1)), share);
    dtype = admitted(dtype, Domain::floating);
  } else {
    result = at(method == Method::lower    ? floor(position)
                : method == Method::higher ? ceil(position)
                                           : round(position));
  }
  if (has_nan) result = where(isnan(narrowed(sorted, along, skips_nan ? 0 : count - 1, 1)), NAN, result);
  const Dims kept = keepdims ? kept_shape(x.shape(), axes) : dropped_shape(x.shape(), axes);
  return reshape(moveaxis(convert(result, dtype), -1, 0), spliced(kept, 0, 0, q.shape()));
}

template <bool SkipsNan>
Tensor medians(const Tensor& x, const Axes& axis, bool keepdims) {
  return quantiles(x, 0.5, axis, keepdims, Method::linear, SkipsNan);
}

template <bool SkipsNan>
Tensor quantiles_by(const Tensor& x, const Tensor& q, const Axes& axis, bool keepdims, Method method) {
  return quantiles(x, q, axis, keepdims, method, SkipsNan);
}

}  // namespace

Tensor median(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const Composite op("median", keeping_numbers(medians<false>));
  return op(x, axis, keepdims, out);
}

Tensor nanmedian(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const Composite op("nanmedian", keeping_numbers(medians<true>));
  return op(x, axis, keepdims, out);
}

Tensor quantile(const Tensor& x, const Tensor& q, const Axes& axis, bool keepdims, std::string_view method, Out out) {
  static const Composite op("quantile", keeping_numbers(quantiles_by<false>));
  return op(x, q, axis, keepdims, method_named("quantile", method), out);
}

Tensor nanquantile(const Tensor& x, const Tensor& q, const Axes& axis, bool keepdims, std::string_view method,
                   Out out) {
  static const Composite op("nanquantile", keeping_numbers(quantiles_by<true>));
  return op(x, q, axis, keepdims, method_named("nanquantile", method), out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  sample("median", {small}, cancelling, {{"axis", -1}});
  sample("nanmedian", {small}, cancelling, {{"axis", 0}});
  sample("quantile", {small}, cancelling, {{"q", 0.375}, {"axis", -1}});
  sample("nanquantile", {small}, exact, {{"q", 0.75}, {"method", "lower"}});
});

}  // namespace onefold::sampling
