#include "ops/running.h"

#include <functional>
#include <numbers>

#include "onefold/composite.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/cumulative.h"
#include "onefold/ops/math.h"
#include "ops/accumulation.h"
#include "ops/promotion.h"
#include "ops/shapes.h"

namespace onefold::ops {
namespace {

/// After each round, an element has taken in twice as many of those before it. Nothing is divided, so zeros are no
/// trouble to it or to its gradients.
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

/// A product in which zero outweighs infinity, as does that of its gradients. With `is_plain`, only the latter.
///
/// Past a zero factor the other factors may grow beyond any range. The gradients that reach there are then infinite,
/// and must vanish again on their way back across the zero.
Tensor zero_absorbing_product(const Tensor& a, const Tensor& b, bool is_plain) {
  static const Composite op(
      "zero_absorbing_product",
      [](const Tensor& a, const Tensor& b, bool is_plain) {
        return is_plain ? a * b : where(where(isfinite(a), a == 0, b == 0) & logical_not(isfinite(a * b)), 0, a * b);
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& a, const Tensor& b, bool /*is_plain*/) {
        return Tensors{zero_absorbing_product(gradient, conj(b), false),
                       zero_absorbing_product(gradient, conj(a), false)};
      });
  return op(a, b, is_plain);
}

}  // namespace

Tensor running_products(const Tensor& x, int axis, const Tensor& groups) {
  if (is_integer(x.dtype())) return by_doubling(x, axis, groups, std::multiplies(), 1);
  // A window of factors can overflow where no running product does. So each factor gives up the power of two that
  // keeps all running products near 1, and with them every window's.
  const Tensor size = log(abs(working(stop_gradient(x)))) * std::numbers::log2e;
  const Tensor total = convert(round(primitive::scan(widened(where(isfinite(size), size, 0)), axis)), DType::int64);
  const Tensor exponent = diff(total, 1, axis, 0);
  const auto times = [](const Tensor& a, const Tensor& b) { return zero_absorbing_product(a, b, true); };
  const Tensor rest = by_doubling(times_power_of_two(widened(x), -exponent), axis, groups, times, 1);
  return times_power_of_two(rest, groups.defined() ? by_doubling(exponent, axis, groups, std::plus(), 0) : total);
}

}  // namespace onefold::ops
