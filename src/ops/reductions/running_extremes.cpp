#include "ops/reductions/running_extremes.h"

#include <cfloat>
#include <cmath>

#include "onefold/composite.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "ops/support/accumulation.h"
#include "ops/support/gathering.h"
#include "ops/support/promotion.h"
#include "ops/support/shapes.h"
#include "transforms/scan.h"

namespace onefold::ops {
namespace {

Tensor extremes_value(const Tensor& x, int axis, Reduction which) {
  const DType dtype = x.dtype();
  if (is_floating(dtype)) return primitive::scan(x, axis, which);
  const Tensor wide = convert(x, size_of(dtype) < 4 || dtype == DType::int32 ? DType::int32 : DType::int64);
  if (dtype != DType::uint64) return convert(primitive::scan(wide, axis, which), dtype);
  return convert(primitive::scan(wide ^ INT64_MIN, axis, which) ^ INT64_MIN, dtype);
}

Tensors extremes_rule(const Tensor& gradient, const Tensor& extremes, const Tensor& x, int axis, Reduction /*which*/) {
  const std::int64_t length = x.shape(axis);
  const Tensor position = spread_over(x, primitive::iota(length, counting_dtype(length)), axis);
  const Tensor latest = primitive::scan(where((x == extremes) | isnan(x), position, 0), axis, Reduction::max);
  return {primitive::scatter(zeros_like(gradient), convert(latest, DType::int64), gradient, axis, ScatterMode::add)};
}

/// The sums of pairs give the results at the odd places, and each even place then takes in the one before it. So the
/// work is linear, and each result is only a logarithmic number of roundings away from its terms.
Tensor sums_by_pairs(const Tensor& terms, const Tensor& levels, int axis) {
  const std::int64_t length = terms.shape(axis);
  if (length <= 1) return terms;
  const auto alternate = [&](const Tensor& x, std::int64_t first, std::int64_t count) {
    return narrowed(x, axis, first, count, 2);
  };
  const auto with_earlier = [&](std::int64_t first, const Tensor& earlier) {
    const std::int64_t count = earlier.shape(axis);
    const Tensor decay = exp(alternate(levels, first - 1, count) - alternate(levels, first, count));
    return alternate(terms, first, count) + earlier * decay;
  };
  const auto placed = [&](const Tensor& base, std::int64_t first, const Tensor& values) {
    Dims start = Dims::filled(terms.ndim(), 0), step = Dims::filled(terms.ndim(), 1);
    start[axis] = first;
    step[axis] = 2;
    return primitive::overwrite(base, values, start, step);
  };
  const std::int64_t pairs = length / 2;
  const Tensor odd = sums_by_pairs(with_earlier(1, alternate(terms, 0, pairs)), alternate(levels, 1, pairs), axis);
  const Tensor partly = placed(terms, 1, odd);
  return length == 2 ? partly : placed(partly, 2, with_earlier(2, narrowed(odd, axis, 0, (length - 1) / 2)));
}

/// result[i] is the sum of terms[j] * exp(levels[j] - levels[i]) over j <= i. The levels are finite and never fall, and
/// get no gradient.
Tensor decayed_sums(const Tensor& terms, const Tensor& levels, int axis) {
  static const Composite op("decayed_sums", sums_by_pairs,
                            [](const Tensor& gradient, const Tensor&, const Tensor&, const Tensor& levels, int axis) {
                              const Tensor sums = decayed_sums(flip(gradient, axis), -flip(levels, axis), axis);
                              return Tensors{flip(sums, axis), {}};
                            });
  return op(terms, levels, axis);
}

}  // namespace

Tensor running_extremes(const Tensor& x, int axis, Reduction which) {
  static const Composite op("running_extremes", extremes_value, extremes_rule);
  return op(x, axis, which);
}

Tensor running_logsumexp(const Tensor& x, int axis) {
  const double limit = x.dtype() == DType::float64 ? DBL_MAX : FLT_MAX;
  const Tensor largest = running_extremes(stop_gradient(x), axis, Reduction::max);
  const Tensor levels = minimum(maximum(largest, -limit), limit);
  const Tensor sums = decayed_sums(exp(where(x == HUGE_VAL, 0, x - levels)), levels, axis);
  return largest + log(where(sums == 0, 1, sums));
}

}  // namespace onefold::ops
