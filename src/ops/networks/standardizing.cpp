#include "ops/networks/standardizing.h"

#include <algorithm>

#include "onefold/composite.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/math.h"
#include "onefold/ops/reduction.h"
#include "ops/support/accumulation.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/promotion.h"
#include "ops/support/shapes.h"

namespace onefold::ops {
namespace {

/// The rows times their factors, and those factors, 1 / sqrt(mean square + eps), in the wider dtype.
using Standardized = std::array<Tensor, 2>;

Standardized by_root_mean_square(const Tensor& x, const Tensor& eps, const Dims& axes) {
  const Tensor factor = rsqrt(wide_mean(square(widened(x)), axes) + eps);
  return {times(x, factor), factor};
}

/// One pass finds both moments. They are taken about the row's first element, so little cancels between them.
Moments wide_moments(const Tensor& x, const Dims& axes) {
  Tensor first = stop_gradient(x);
  for (const std::int64_t axis : axes) {
    first = narrowed(first, static_cast<int>(axis), 0, std::min<std::int64_t>(x.shape(axis), 1));
  }
  const Tensor shifted = widened(x) - widened(first);
  const Tensor offset = wide_mean(shifted, axes);
  return {widened(first) + offset, wide_mean(square(shifted), axes) - square(offset)};
}

Standardized by_mean_and_variance(const Tensor& x, const Tensor& eps, const Dims& axes) {
  const Moments moments = wide_moments(x, axes);
  const Tensor& mean = moments.mean;
  const Tensor factor = rsqrt(moments.variance + eps);

  // A large mean with a tiny spread is a constant row, which scaling up would overflow.
  const Tensor scale = where((abs(mean) > 1) & (factor > 1), 1, extreme_part(factor));
  const auto narrow = [&](const Tensor& value) { return convert(value, x.dtype()); };
  const Tensor mean_high = narrow(mean * scale);
  const Tensor mean_low = mean * scale - mean_high;
  const Tensor rest = factor / scale;
  return {(x * narrow(scale) - mean_high) * narrow(rest) - narrow(mean_low * rest), factor};
}

/// Where there is no wider dtype, the factor of a tiny row would overflow. It is held multiplied by this.
Tensor factor_unit(const Tensor& x, const Tensor& eps, const Dims& axes) {
  return minimum(in_safe_range(x, axes, sqrt(abs(eps))).unit, 1);
}

/// For a dtype that has no wider one.
Standardized by_scaling(const Tensor& x, const Tensor& eps, const Dims& axes, bool center) {
  const auto [values, unit] = in_safe_range(x, axes, sqrt(abs(eps)));
  const Tensor deviation = center ? centered(values, axes) : values;
  const Tensor squares = wide_mean(square(deviation), axes);
  // A large constant row has eps alone to divide by, and its unit would make that underflow.
  const Tensor eps_unit = where((squares == 0) & (unit > 2 * sqrt(abs(eps))), 1, unit);
  const Tensor factor = rsqrt(squares + eps / eps_unit / eps_unit);
  return {deviation * factor, factor * (factor_unit(x, eps, axes) / eps_unit)};
}

Standardized standardize_body(const Tensor& x, const Tensor& eps, const Dims& axes, bool center) {
  if (!wider_dtype(x.dtype())) return by_scaling(x, eps, axes, center);
  return center ? by_mean_and_variance(x, eps, axes) : by_root_mean_square(x, eps, axes);
}

Tensors standardize_rule(const Standardized& gradients, const Standardized& outputs, const Tensor& x, const Tensor& eps,
                         const Dims& axes, bool center) {
  const auto& [rows, factor] = outputs;
  const Tensor gradient = gradients[0].defined() ? gradients[0] : zeros_like(rows);
  const std::int64_t count = count_over(x, axes);

  // The gradient by log(factor), through both outputs.
  Tensor by_factor = wide_sum(gradient * rows, axes);
  if (gradients[1].defined()) by_factor = by_factor + gradients[1] * factor;

  const Tensor direct = center ? gradient - mean(gradient, axes, true) : gradient;
  const Tensor by_x = times(direct - rows * convert(by_factor / count, x.dtype()), factor);
  const Tensor by_eps = -0.5 * by_factor * factor * factor;
  if (wider_dtype(x.dtype())) return {by_x, by_eps};
  const Tensor inverse_unit = 1 / factor_unit(x, eps, axes);
  return {by_x * inverse_unit, by_eps * inverse_unit * inverse_unit};
}

Tensor wide_eps(const Tensor& eps, const Tensor& x) {
  const DType wide = wider_dtype(x.dtype()).value_or(x.dtype());
  return convert(scalar("eps", eps, wide), wide);
}

Standardized standardize(const Tensor& x, const Tensor& eps, const Dims& axes, bool center) {
  static const Composite op("standardize", standardize_body, standardize_rule);
  return op(x, wide_eps(eps, x), axes, center);
}

}  // namespace

Tensor standardized(const Tensor& x, const Tensor& eps, const Dims& axes, bool center) {
  return standardize(x, eps, axes, center)[0];
}

Tensor standardizing_factor(const Tensor& x, const Tensor& eps, const Dims& axes, bool center) {
  const Tensor factor = standardize(x, eps, axes, center)[1];
  return wider_dtype(x.dtype()) ? factor : factor / factor_unit(x, wide_eps(eps, x), axes);
}

Moments moments_of(const Tensor& x, const Dims& axes) {
  return wider_dtype(x.dtype()) ? wide_moments(x, axes) : Moments{mean(x, axes, true), var(x, axes, true)};
}

}  // namespace onefold::ops
