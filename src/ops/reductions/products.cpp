#include "ops/reductions/products.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "onefold/composite.h"
#include "onefold/ops/creation.h"
#include "onefold/transforms.h"
#include "ops/support/accumulation.h"
#include "ops/support/exponents.h"
#include "ops/support/promotion.h"
#include "ops/support/shapes.h"

namespace onefold::ops {
namespace {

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

/// `work(run, axis)` reduces each run of up to `most` neighbours along `axis`, to one or more results.
template <class Work>
Tensors over_runs(const Tensor& x, int axis, std::int64_t most, const Work& work) {
  const std::int64_t length = x.shape(axis);
  const std::int64_t runs = length / most;
  if (length <= most) return work(x, axis);
  Tensors results = work(in_runs(x, axis, runs, most), 2);
  for (Tensor& whole : results) whole = primitive::reshape(whole, spliced(x.shape(), axis, axis + 1, {runs}));
  if (length % most == 0) return results;
  const Tensors rest = work(narrowed(x, axis, runs * most, length % most), axis);
  for (std::size_t i = 0; i < results.size(); ++i) results[i] = primitive::concat(Tensors{results[i], rest[i]}, axis);
  return results;
}

Tensor partial_products(const Tensor& x, int axis, std::int64_t most) {
  const auto products = [](const Tensor& run, int along) {
    return Tensors{primitive::reduce(run, Reduction::prod, {along})};
  };
  return over_runs(x, axis, most, products)[0];
}

int longest_of(const Dims& axes, const Tensor& x) {
  return static_cast<int>(std::ranges::max(axes, {}, [&](std::int64_t axis) { return x.shape(axis); }));
}

/// `split(scaled / scale)`, where that power of two has taken the largest parts clear of the subnormals and of the
/// highest binade.
Split split_scaled(const Tensor& scaled, const Tensor& scale) {
  const FloatFormat format(scaled.dtype());
  const std::int64_t unit = std::int64_t{1} << format.fraction_bits;
  const Tensor bits = primitive::bitcast(is_complex(scaled.dtype()) ? largest_part(scaled) : scaled, format.bits);
  const Tensor field = minimum(bits & ((2 * format.bias + 1) * unit), (2 * format.bias - 1) * unit);
  return {scaled * primitive::bitcast(2 * format.bias * unit - field, real_dtype(scaled.dtype())),
          (field - primitive::bitcast(scale, format.bits)) >> format.fraction_bits};
}

Split split_moderate(const Tensor& x) { return split_scaled(x, convert(1, real_dtype(x.dtype()))); }

using Splitter = Split (*)(const Tensor&);

Split product_of_run(const Tensor& x, const Dims& axes, Splitter splitter) {
  const auto [rest, exponent] = splitter(x);
  return {primitive::reduce(widened(rest), Reduction::prod, axes), primitive::reduce(exponent, Reduction::sum, axes)};
}

Split split_product(Tensor factors, const Dims& axes, Splitter splitter = split) {
  const std::int64_t most = longest_run(widened(factors).dtype());
  const auto products = [&](const Tensor& run, int along) {
    const auto [rest, exponent] = product_of_run(run, {along}, splitter);
    return Tensors{rest, convert(exponent, DType::int64)};
  };
  Tensor set_aside;
  while (factors.size() > 0 && count_over(factors, axes) > most) {
    const Tensors partial = over_runs(factors, longest_of(axes, factors), most, products);
    const Tensor exponent = primitive::reduce(partial[1], Reduction::sum, axes);
    factors = partial[0];
    set_aside = set_aside.defined() ? set_aside + exponent : exponent;
  }
  const auto [rest, exponent] = product_of_run(factors, axes, splitter);
  return {rest, set_aside.defined() ? set_aside + exponent : exponent};
}

/// In a wider dtype a few factors cannot leave the range, so they are multiplied before they are split.
Tensor product_in_groups(const Tensor& x, const Dims& axes) {
  constexpr int few = 4;
  if (!wider_dtype(x.dtype()) || x.size() == 0 || count_over(x, axes) == 1) return joined(split_product(x, axes));
  const int axis = longest_of(axes, x);
  const std::int64_t run = longest_run(widened(x).dtype());
  std::int64_t length = x.shape(axis) / few;
  if (length > run) length -= length % run;
  if (length == 0) return joined(split_product(x, axes));
  const auto part = [&](int k) { return widened(narrowed(x, axis, k * length, length)); };
  const Split most = split_product((part(0) * part(1)) * (part(2) * part(3)), axes, split_moderate);
  if (x.shape(axis) == few * length) return joined(most);
  const Split left = split_product(narrowed(x, axis, few * length, x.shape(axis) - few * length), axes);
  const Split unit = split(left.rest);
  return joined({most.rest * unit.rest, most.exponent + left.exponent + unit.exponent});
}

/// Neighbouring axes are taken as one, which gives longer runs.
Tensor product_over(const Tensor& x, const Dims& axes) {
  if (axes.size() < 2) return product_in_groups(working(x), axes);
  const auto first = static_cast<int>(std::ranges::min(axes));
  if (std::ranges::max(axes) >= first + axes.size()) return product_in_groups(working(x), axes);
  const Tensor line = primitive::reshape(x, spliced(x.shape(), first, first + axes.size(), {count_over(x, axes)}));
  return primitive::reshape(product_in_groups(working(line), {first}), kept_shape(x.shape(), axes));
}

/// The product of factors that are `near_one`. It goes in runs too short to leave the range, in any order, and brings
/// the product of each back near 1. Unlike `product_over`, it can be differentiated.
Split product_in_runs(Tensor factors, const Dims& axes) {
  const std::int64_t most = (FloatFormat(factors.dtype()).bias + 1) / 2;
  Tensor sizes = scalable(factors);  // a zero would hide the drift of the others from their gradients
  Tensor exponent = 0;
  while (factors.size() > 0 && count_over(factors, axes) > most) {
    const int axis = longest_of(axes, factors);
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

Split split(const Tensor& factors) {
  // The smaller part of a complex number needs room too.
  const Tensor x = is_complex(factors.dtype()) ? widened(factors) : factors;
  const FloatFormat format(x.dtype());
  const DType real = real_dtype(x.dtype());
  // First the subnormals are raised and the rest are halved, so that each needs a normal power of two.
  constexpr int raise = 64;
  const Tensor is_tiny = largest_part(x) < std::ldexp(1.0, raise - format.bias);
  const Tensor scale = where(is_tiny, convert(std::ldexp(1.0, raise), real), 0.5);
  return split_scaled(x * scale, scale);
}

// With one more rest, it leaves room for `joined` to reach past the subnormals. A complex rest may be up to 2^1.5.
std::int64_t longest_run(DType dtype) {
  const std::int64_t doublings = real_dtype(dtype) == DType::float64 ? 960 : 96;
  return is_complex(dtype) ? doublings * 2 / 3 : doublings;
}

// The first product is exact, or overflows with the result.
Tensor joined(const Split& product) {
  const DType dtype = product.rest.dtype();
  const int bias = FloatFormat(dtype).bias;
  const Tensor exponent = minimum(maximum(product.exponent, 2 - 2 * bias), 2 * bias);
  const Tensor half = exponent >> 1;
  return product.rest * power_of_two(half, dtype) * power_of_two(exponent - half, dtype);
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

Tensor in_runs(const Tensor& x, int axis, std::int64_t count, std::int64_t length) {
  const Dims shape{sizes_of(x.shape(), 0, axis).product(), count, length,
                   sizes_of(x.shape(), axis + 1, x.ndim()).product()};
  return primitive::reshape(narrowed(x, axis, 0, count * length), shape);
}

Tensor wide_product(const Tensor& x, const Dims& axes) {
  static const Composite op("product", product_over,
                            [](const Tensor& gradient, const Tensor&, const Tensor& x, const Dims& axes) {
                              const Split factors = near_one(widened(x));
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
  return op(x, axes);
}

}  // namespace onefold::ops
