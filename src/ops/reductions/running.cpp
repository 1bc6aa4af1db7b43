#include "ops/reductions/running.h"

#include <functional>
#include <numbers>

#include "onefold/composite.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/cumulative.h"
#include "onefold/ops/math.h"
#include "ops/reductions/running_derivatives.h"
#include "ops/support/accumulation.h"
#include "ops/support/promotion.h"
#include "ops/support/shapes.h"

namespace onefold::ops {
namespace {

/// After each round, an element has taken in twice as many of those before it.
template <class Combine>
Tensor by_doubling(Tensor x, int axis, const Tensor& groups, Combine combine, int identity) {
  const std::int64_t length = x.shape(axis);
  for (std::int64_t reach = 1; reach < length; reach *= 2) {
    const auto earlier = [&](const Tensor& t) { return narrowed(t, axis, 0, length - reach); };
    const auto later = [&](const Tensor& t) { return narrowed(t, axis, reach, length - reach); };
    const Tensor taken = groups.defined() ? where(earlier(groups) == later(groups), earlier(x), identity) : earlier(x);
    x = primitive::concat(Tensors{narrowed(x, axis, 0, reach), combine(taken, later(x))}, axis);
  }
  return x;
}

/// A window of factors can overflow where no running product does. So each factor gives up the power of two that keeps
/// all running products near 1, and with them every window's.
Tensor float_products(const Tensor& x, int axis, const Tensor& groups) {
  const Tensor size = log(abs(working(x))) * std::numbers::log2e;
  const Tensor total = convert(round(primitive::scan(widened(where(isfinite(size), size, 0)), axis)), DType::int64);
  const Tensor exponent = diff(total, 1, axis, 0);
  const Tensor rest = by_doubling(times_power_of_two(widened(x), -exponent), axis, groups, std::multiplies(), 1);
  return times_power_of_two(rest, groups.defined() ? by_doubling(exponent, axis, groups, std::plus(), 0) : total);
}

}  // namespace

Tensor running_products(const Tensor& x, int axis, const Tensor& groups) {
  if (is_integer(x.dtype())) return by_doubling(x, axis, groups, std::multiplies(), 1);
  static const Composite op("running_products", float_products,
                            [](const Tensor& gradient, const Tensor&, const Tensor& x, int axis, const Tensor& groups) {
                              return Tensors{running_products_gradient(gradient, widened(x), axis, groups), {}};
                            });
  return op(x, axis, groups);
}

}  // namespace onefold::ops
