#include "ops/reductions/running.h"

#include <functional>
#include <numbers>

#include "onefold/composite.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/cumulative.h"
#include "onefold/ops/math.h"
#include "ops/reductions/products.h"
#include "ops/reductions/running_derivatives.h"
#include "ops/support/accumulation.h"
#include "ops/support/promotion.h"
#include "ops/support/shapes.h"
#include "transforms/scan.h"

namespace onefold::ops {
namespace {

/// After each round, an element has taken in twice as many of those before it.
template <class Combine>
Tensor by_doubling(Tensor x, int axis, const Tensor& groups, Combine combine, int identity) {
  const std::int64_t length = x.shape(axis);
  for (std::int64_t reach = 1; reach < length; reach *= 2) {
    const auto earlier = [&](const Tensor& t) { return narrowed(t, axis, 0, length - reach); };
    const auto later = [&](const Tensor& t) { return narrowed(t, axis, reach, length - reach); };
    const Tensor taken = where(earlier(groups) == later(groups), earlier(x), identity);
    x = primitive::concat(Tensors{narrowed(x, axis, 0, reach), combine(taken, later(x))}, axis);
  }
  return x;
}

/// A window of factors can overflow where no running product does. So each factor gives up the power of two that keeps
/// all running products near 1, and with them every window's.
Tensor products_in_groups(const Tensor& x, int axis, const Tensor& groups) {
  const Tensor size = log(abs(working(x))) * std::numbers::log2e;
  const Tensor total = convert(round(primitive::scan(widened(where(isfinite(size), size, 0)), axis)), DType::int64);
  const Tensor exponent = diff(total, 1, axis, 0);
  const Tensor rest = by_doubling(times_power_of_two(widened(x), -exponent), axis, groups, std::multiplies(), 1);
  return times_power_of_two(rest, by_doubling(exponent, axis, groups, std::plus(), 0));
}

/// For complex numbers, which no scan takes. Each few neighbours are multiplied in turn, and then take in the running
/// product of the groups before them.
Tensor by_groups(const Tensor& x, int axis) {
  constexpr std::int64_t few = 4;
  const std::int64_t length = x.shape(axis);
  if (length <= 1 || x.size() == 0) return x;
  const std::int64_t groups = (length + few - 1) / few;
  const Tensor padding = ones(spliced(x.shape(), axis, axis + 1, {groups * few - length}), x.dtype());
  const Tensor factors = in_runs(primitive::concat(Tensors{x, padding}, axis), axis, groups, few);
  Tensors products{narrowed(factors, 2, 0, 1)};
  for (int k = 1; k < few; ++k) products.push_back(products.back() * narrowed(factors, 2, k, 1));
  if (groups > 1) {
    const Tensor before = by_groups(narrowed(products.back(), 1, 0, groups - 1), 1);
    const Tensor start = primitive::concat(Tensors{ones(kept_shape(before.shape(), {1}), x.dtype()), before}, 1);
    // An infinite part times 1 + 0i would be NaN.
    const Tensor is_first = primitive::reshape(primitive::iota(groups, DType::int64), {groups, 1, 1}) == 0;
    for (Tensor& product : products) product = where(is_first, product, start * product);
  }
  const Dims padded = spliced(x.shape(), axis, axis + 1, {groups * few});
  return narrowed(primitive::reshape(primitive::concat(products, 2), padded), axis, 0, length);
}

/// The running products of at most a `longest_run`.
Split products_of_run(const Tensor& x, int axis) {
  const auto [rest, exponent] = split(x);
  const Tensor factors = widened(rest);
  return {is_complex(x.dtype()) ? by_groups(factors, axis) : primitive::scan(factors, axis, Reduction::prod),
          primitive::scan(exponent, axis)};
}

/// For runs [before, count, length, after]: the product of those before each, and then that of all.
Split products_before(const Tensor& runs) {
  const auto [rests, exponents] = split(runs);
  const Split totals = split(primitive::reduce(widened(rests), Reduction::prod, {2}));
  const auto after_first = [](const Tensor& x, int first) {
    return primitive::concat(Tensors{full(kept_shape(x.shape(), {1}), first, x.dtype()), x}, 1);
  };
  Tensor rest = after_first(totals.rest, 1);
  Tensor exponent =
      after_first(convert(primitive::reduce(exponents, Reduction::sum, {2}), DType::int64) + totals.exponent, 0);
  for (std::int64_t reach = 1, length = rest.shape(1); reach < length; reach *= 2) {
    const auto head = [&](const Tensor& x) { return narrowed(x, 1, 0, reach); };
    const auto earlier = [&](const Tensor& x) { return narrowed(x, 1, 0, length - reach); };
    const auto later = [&](const Tensor& x) { return narrowed(x, 1, reach, length - reach); };
    const Split both = split(earlier(rest) * later(rest));
    rest = primitive::concat(Tensors{head(rest), both.rest}, 1);
    exponent = primitive::concat(Tensors{head(exponent), earlier(exponent) + later(exponent) + both.exponent}, 1);
  }
  // No run comes back from so far.
  constexpr std::int64_t far = 1 << 30;
  return {rest, convert(minimum(maximum(exponent, -far), far), exponents.dtype())};
}

Tensor float_products(const Tensor& input, int axis, const Tensor& groups) {
  if (groups.defined()) return products_in_groups(input, axis, groups);
  const Tensor x = working(input);
  const std::int64_t most = longest_run(widened(x).dtype());
  const std::int64_t length = x.shape(axis);
  if (length <= most || x.size() == 0) return joined(products_of_run(x, axis));
  const Split before = products_before(in_runs(x, axis, length / most, most));
  const auto from_run = [&](std::int64_t first, std::int64_t count, std::int64_t size) {
    const Split own = products_of_run(in_runs(narrowed(x, axis, first * most, count * size), axis, count, size), 2);
    const Tensor products = joined(
        {own.rest * narrowed(before.rest, 1, first, count), own.exponent + narrowed(before.exponent, 1, first, count)});
    return primitive::reshape(products, spliced(x.shape(), axis, axis + 1, {count * size}));
  };
  return primitive::concat(Tensors{from_run(0, length / most, most), from_run(length / most, 1, length % most)}, axis);
}

}  // namespace

Tensor running_products(const Tensor& x, int axis, const Tensor& groups) {
  if (is_integer(x.dtype()))
    return groups.defined() ? by_doubling(x, axis, groups, std::multiplies(), 1)
                            : primitive::scan(x, axis, Reduction::prod);
  static const Composite op("running_products", float_products,
                            [](const Tensor& gradient, const Tensor&, const Tensor& x, int axis, const Tensor& groups) {
                              return Tensors{running_products_gradient(gradient, widened(x), axis, groups), {}};
                            });
  return op(x, axis, groups);
}

}  // namespace onefold::ops
