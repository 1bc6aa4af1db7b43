#include "onefold/ops/norm.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "onefold/composite.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "onefold/ops/reduction.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"

namespace onefold {

using namespace ops;

namespace {

/// From here on, a norm equals the infinite one in every digit.
constexpr double practically_infinite = 1e30;
/// The root multiplies the error of each power by 1 / p, which matters below this.
constexpr double low_order = 0.25;
constexpr std::int64_t rows_worth_a_copy = 32;

// The rules recompute the norm in its scaled form: the output may have been rounded, or may have overflowed.

Tensor euclidean_norm(const Tensor& x, const Dims& axes) {
  static const Composite op(
      "euclidean_norm",
      [](const Tensor& x, const Dims& axes) {
        const auto [squares, unit] = sum_of_squares(x, axes);
        return sqrt(squares) * unit;
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& x, const Dims& axes) {
        const Tensor values = in_safe_range(x, axes).values;
        const Tensor squares = wide_sum(squared_magnitude(widened(values)), axes);
        return Tensors{times(values, gradient * unless_zero(squares, [](const Tensor& s) { return rsqrt(s); }))};
      });
  return op(x, axes);
}

/// The exponent that `pow(x, exponent)` really uses. The root must undo that one.
double as_exponent_of(const Tensor& x, double exponent) {
  return x.dtype() == DType::float32 ? static_cast<float>(exponent) : exponent;
}

/// The magnitude whose power dominates the sum, as a constant to gradients.
Tensor dominant(const Tensor& magnitude, const Dims& axes, double p) {
  return primitive::reduce(stop_gradient(magnitude), p > 0 ? Reduction::max : Reduction::min, axes);
}

Tensor usable_scale(const Tensor& scale) { return where((scale > 0) & isfinite(scale), scale, 1); }

/// What to divide the magnitudes by, so that no power exceeds 1. Low orders need nothing: their powers cannot overflow,
/// while a ratio that underflows would still count.
Tensor scale_for(const Tensor& magnitude, const Dims& axes, double p) {
  if (std::abs(p) <= 0.5) return convert(1, magnitude.dtype());
  return usable_scale(dominant(magnitude, axes, p));
}

/// The gradient is (|x| / norm)^(p - 1), kept as a part for each element and a wide part for each row.
struct Slope {
  Tensor of_element;
  Tensor of_row;
};

/// For p >= 2 the powers are smooth at 0, and one of them serves both the sum and the slope.
Slope smooth_slope(const Tensor& magnitude, const Dims& axes, double p) {
  const Tensor ratio = magnitude / scale_for(magnitude, axes, p);
  const Tensor slope = pow(ratio, p - 1);
  return {slope, unless_zero(wide_sum(slope * ratio, axes), [&](const Tensor& sum) { return pow(sum, (1 - p) / p); })};
}

/// The slope does not depend on the scale of a row, but for p < 1 the powers in its own gradient leave the range long
/// before that does. This moves a row toward 1 only until one element gets there, so that none is lost.
Tensor toward_one(const Tensor& magnitude, const Dims& axes) {
  const Tensor smallest = dominant(where(magnitude == 0, HUGE_VAL, magnitude), axes, -1);
  return magnitude / usable_scale(minimum(maximum(smallest, 1), dominant(magnitude, axes, 1)));
}

/// For p < 2 some derivative is infinite at 0, so zeros are left out. For p < 0 a zero takes its whole row along.
Slope singular_slope(const Tensor& magnitude, const Dims& axes, double p) {
  const Tensor left_out = (p < 0 ? dominant(magnitude, axes, p) : magnitude) == 0;
  const auto power = [&](const Tensor& scale, double exponent) {
    return where(left_out, 0, pow(where(left_out, 1, magnitude / scale), exponent));
  };
  const Tensor scale = scale_for(magnitude, axes, p);
  const double q = as_exponent_of(magnitude, p - 1);
  // With |q| < 1 a plain power stays in range, while a ratio that underflows would still count.
  const Tensor base = p < 0 ? scale_for(magnitude, axes, q) : convert(1, magnitude.dtype());
  const Tensor sum = wide_sum(power(scale, p), axes);
  const auto of_row = [&](const Tensor& s) {
    // (norm / base)^-q, without forming the norm, which may be out of range.
    return p > 0 ? pow(s, -q / p) * pow(widened(scale), -q) : pow(s * pow(widened(base) / scale, -p), -q / p);
  };
  return {power(base, q), unless_zero(sum, of_row)};
}

Tensor power_norm(const Tensor& x, const Dims& axes, double p) {
  static const Composite op(
      "power_norm",
      [](const Tensor& x, const Dims& axes, double p) {
        const Tensor scale = scale_for(abs(x), axes, p);
        const Tensor sum = wide_sum(pow(abs(x) / scale, p), axes);
        if (std::abs(p) >= low_order) return pow(sum, 1 / p) * scale;
        const Tensor alone = dominant(abs(x), axes, p);
        return where(sum == pow(alone, p), alone, pow(sum, 1 / p));
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& x, const Dims& axes, double p) {
        // Unlike abs and sign, this is analytic on each side, so even powers keep their higher derivatives at 0.
        const auto with_sign = [&](const Tensor& value) { return where(x < 0, -value, value); };
        const Tensor magnitude = p < 1 ? toward_one(with_sign(x), axes) : with_sign(x);
        const Slope slope = (p >= 2 ? smooth_slope : singular_slope)(magnitude, axes, p);
        return Tensors{with_sign(times(slope.of_element, gradient * slope.of_row))};
      });
  const Tensor precise = std::abs(p) < low_order ? widened(x) : x;
  // Up to here, two elements take the norm out of range, and one gives its own magnitude whatever the order.
  const double lowest = x.dtype() == DType::float64 ? 0x1p-12 : 0x1p-10;
  return op(precise, axes, as_exponent_of(precise, std::copysign(std::max(std::abs(p), lowest), p)));
}

Tensor norm_over(const Tensor& x, const Dims& axes, double p) {
  check(!std::isnan(p), ErrorKind::value, "the order must be a number, got ", p);
  if (p < 0) check_not_empty(x, axes);
  if (p == 0) return sum(x != 0, axes, true);
  if (p == 1) return wide_sum(abs(x), axes);
  if (p == 2) return euclidean_norm(x, axes);
  if (p >= practically_infinite) return max(abs(x), axes, true);
  if (p <= -practically_infinite) return min(abs(x), axes, true);
  return power_norm(is_complex(x.dtype()) ? abs(x) : x, axes, p);
}

}  // namespace

Tensor linalg::vector_norm(const Tensor& x, const Axes& axis, bool keepdims, double ord, Out out) {
  static const Composite op("vector_norm",
                            keeping_numbers([](const Tensor& x, const Axes& axis, bool keepdims, double ord) {
                              const Dims axes = axis.normalized(x.ndim());
                              const DType dtype = real_dtype(promoted({x}, Domain::complex_floating));
                              return reduced(convert(norm_over(working(x), axes, ord), dtype), axes, keepdims);
                            }));
  return op(x, axis, keepdims, ord, out);
}

Tensor p_norm(const Tensor& x, double porder, std::int64_t axis, double /*epsilon*/, bool keepdim, bool asvector,
              Out out) {
  return blaming("p_norm", [&] {
    const Axes one = x.ndim() == 0 ? all_axes : Axes(normalize_axis(axis, x.ndim()));
    return linalg::vector_norm(x, asvector ? all_axes : one, keepdim, porder, out);
  });
}

Tensor cdist(const Tensor& x1, const Tensor& x2, double p, Out out) {
  static const Composite op("cdist", [](const Tensor& x1, const Tensor& x2, double p) {
    const DType dtype = promoted({x1, x2}, Domain::floating);
    check(x1.ndim() >= 2 && x2.ndim() >= 2 && x1.shape(-1) == x2.shape(-1), ErrorKind::shape,
          "the operands must be matrices with rows of one length, got shapes ", x1.shape(), " and ", x2.shape());
    check(p >= 0, ErrorKind::value, "p must be at least 0, got ", p);
    // In a transposed copy, the rows of x2 can each take a lane.
    const Tensor columns = matrix_transpose(convert(x2, dtype));
    const Dims start = Dims::filled(x2.ndim(), 0), step = Dims::filled(x2.ndim(), 1);
    const bool pays = std::min(x1.shape(-2), x2.shape(-2)) >= rows_worth_a_copy;
    const Tensor others = pays ? primitive::overwrite(zeros(columns.shape(), dtype), columns, start, step) : columns;
    const Tensor differences = expand_dims(convert(x1, dtype), -1) - expand_dims(others, -3);
    return linalg::vector_norm(differences, -2, false, x1.shape(-1) == 0 ? 1 : p);
  });
  return op(x1, x2, p, out);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands two_matrices(const Dims& s) { return {{{rows(s), last(s)}}, {{3, last(s)}}}; }

static const StatedSamples stated([](Sampler& sample) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  sample.reduction("linalg.vector_norm", small, norm);
  for (const double p : {0.0, 1.0, 2.5, -1.0, infinity, -infinity}) {
    sample(text("p_norm:", p), {small}, norm, {{"porder", p}, {"epsilon", 0}});
  }
  sample("cdist", two_matrices, norm);
});

}  // namespace onefold::sampling
