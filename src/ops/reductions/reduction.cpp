#include "onefold/ops/reduction.h"

#include <cmath>
#include <string>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/math.h"
#include "ops/reductions/products.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

/// The composite of a formula that takes normalised axes, and keeps them.
template <class... Options>
auto reduction(std::string name, Tensor (*formula)(const Tensor&, const Dims&, Options...)) {
  return Composite(std::move(name),
                   keeping_numbers([formula](const Tensor& x, const Axes& axis, bool keepdims, Options... options) {
                     const Dims axes = axis.normalized(x.ndim());
                     return reduced(formula(convert(x, Domain::any), axes, options...), axes, keepdims);
                   }));
}

Tensor divided(const Tensor& x, std::int64_t divisor) { return divisor == 1 ? x : x / divisor; }

/// sum(x) / divisor, in the floating-point dtype of `x`.
Tensor sum_over(const Tensor& x, const Dims& axes, std::int64_t divisor) {
  static const Composite op(
      "accumulate",
      [](const Tensor& x, const Dims& axes, std::int64_t divisor) {
        const auto sums = [&](const Tensor& terms) { return divided(wide_sum(terms, axes), divisor); };
        return convert(without_overflow(x, sums), admitted(x.dtype(), Domain::complex_floating));
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& x, const Dims&, std::int64_t divisor) {
        return Tensors{stretched(divided(working(gradient), divisor), x.shape())};
      });
  return op(x, axes, divisor);
}

/// A sum or a product.
template <Reduction Which>
Tensor accumulated(const Tensor& input, const Dims& axes, std::optional<DType> dtype) {
  const Tensor x = dtype ? astype(input, *dtype, false) : input;
  if (!is_inexact(x.dtype())) {
    const DType wide = widest_integer(x.dtype());
    return convert(primitive::reduce(convert(x, wide), Which, axes), dtype.value_or(wide));
  }
  if (Which == Reduction::sum) return sum_over(x, axes, 1);
  return convert(wide_product(x, axes), x.dtype());
}

Tensor mean_over(const Tensor& x, const Dims& axes) { return sum_over(x, axes, count_over(x, axes)); }

/// The deviations from the mean and their variance, in multiples of `unit` and of its square.
struct Spread {
  Tensor deviation;
  Tensor variance;
  Tensor unit;
  double degrees_of_freedom;
};

Spread spread_of(const Tensor& x, const Dims& axes, double correction) {
  const auto [values, unit] = in_safe_range(x, axes);
  const auto count = static_cast<double>(count_over(x, axes));
  const double degrees = count > correction ? count - correction : NAN;
  const Tensor deviation = centered(values, axes);
  return {deviation, wide_sum(squared_magnitude(deviation), axes) / degrees, unit, degrees};
}

// Derived gradients would apply the unit twice before undoing it once, and overflow on the way.
Tensor variance_over(const Tensor& x, const Dims& axes, double correction) {
  static const Composite op(
      "variance",
      [](const Tensor& x, const Dims& axes, double correction) {
        const Spread spread = spread_of(x, axes, correction);
        return convert(spread.variance * spread.unit * spread.unit, admitted(real_dtype(x.dtype()), Domain::floating));
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& x, const Dims& axes, double correction) {
        const Spread spread = spread_of(x, axes, correction);
        return Tensors{spread.deviation * (widened(gradient) * (2 / spread.degrees_of_freedom)) * spread.unit};
      });
  return op(x, axes, correction);
}

Tensor deviation_over(const Tensor& x, const Dims& axes, double correction) {
  static const Composite op(
      "standard_deviation",
      [](const Tensor& x, const Dims& axes, double correction) {
        const Spread spread = spread_of(x, axes, correction);
        return convert(sqrt(spread.variance) * spread.unit, admitted(real_dtype(x.dtype()), Domain::floating));
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& x, const Dims& axes, double correction) {
        const Spread spread = spread_of(x, axes, correction);
        const Tensor inverse = unless_zero(spread.variance, [](const Tensor& variance) { return rsqrt(variance); });
        return Tensors{spread.deviation * (inverse / spread.degrees_of_freedom * gradient)};
      });
  return op(x, axes, correction);
}

template <Reduction Which>
Tensor extreme(const Tensor& x, const Dims& axes) {
  check_not_empty(x, axes);
  return primitive::reduce(x, Which, axes);
}

template <Reduction Which>
Tensor extreme_position(const Tensor& x, const Dims& axes) {
  Tensor is_extreme = x == extreme<Which>(x, axes);
  if (is_floating(x.dtype())) is_extreme = is_extreme | isnan(x);
  const std::int64_t count = count_over(x, axes);
  const Dims others = dropped_shape(axis_range(0, x.ndim()), axes);
  const Tensor position =
      primitive::reshape(primitive::iota(count, counting_dtype(count)), kept_shape(x.shape(), others));
  return convert(primitive::reduce(where(is_extreme, position, count), Reduction::min, axes), DType::int64);
}

template <Reduction Which>
Tensor truth_over(const Tensor& x, const Dims& axes) {
  return primitive::reduce(convert(x, DType::bool_), Which, axes);
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axis, bool keepdims, std::optional<DType> dtype, Out out) {
  static const auto op = reduction("sum", accumulated<Reduction::sum>);
  return op(x, axis, keepdims, dtype, out);
}

Tensor prod(const Tensor& x, const Axes& axis, bool keepdims, std::optional<DType> dtype, Out out) {
  static const auto op = reduction("prod", accumulated<Reduction::prod>);
  return op(x, axis, keepdims, dtype, out);
}

Tensor mean(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const auto op = reduction("mean", mean_over);
  return op(x, axis, keepdims, out);
}

Tensor var(const Tensor& x, const Axes& axis, bool keepdims, double correction, Out out) {
  static const auto op = reduction("var", variance_over);
  return op(x, axis, keepdims, correction, out);
}

Tensor std(const Tensor& x, const Axes& axis, bool keepdims, double correction, Out out) {
  static const auto op = reduction("std", deviation_over);
  return op(x, axis, keepdims, correction, out);
}

Tensor max(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const auto op = reduction("max", extreme<Reduction::max>);
  return op(x, axis, keepdims, out);
}

Tensor min(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const auto op = reduction("min", extreme<Reduction::min>);
  return op(x, axis, keepdims, out);
}

Tensor argmax(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const auto op = reduction("argmax", extreme_position<Reduction::max>);
  return op(x, axis, keepdims, out);
}

Tensor argmin(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const auto op = reduction("argmin", extreme_position<Reduction::min>);
  return op(x, axis, keepdims, out);
}

Tensor any(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const auto op = reduction("any", truth_over<Reduction::max>);
  return op(x, axis, keepdims, out);
}

Tensor all(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const auto op = reduction("all", truth_over<Reduction::min>);
  return op(x, axis, keepdims, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  sample.reduction("sum", small, summed);
  sample.reduction("prod", near_one, {.ulps = 256});
  sample.reduction("mean", small, summed, {{"keepdims", true}});
  sample.reduction("var", small, rounded, {{"correction", 1}});
  sample.reduction("std", small, norm);
  sample.reduction("max", wide, extremum);
  sample.reduction("min", wide, extremum, {{"keepdims", true}});
  sample.reduction("argmax", wide, exact);
  sample.reduction("argmin", wide, exact, {{"keepdims", true}});
  sample.reduction("any", {.zeros = 0.9}, exact);
  sample.reduction("all", {.nonzero = true, .zeros = 0.1}, exact);
});

}  // namespace onefold::sampling
