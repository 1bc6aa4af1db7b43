// A derivative of running products is a sum of products, whose parts may be far outside the range that it is in. So
// each order is computed afresh from the factors, with the exponents held apart as integers. Nothing is divided.

#include "ops/reductions/running_derivatives.h"

#include <vector>

#include "onefold/composite.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "ops/reductions/products.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/exponents.h"
#include "ops/support/shapes.h"

namespace onefold::ops {
namespace {

/// rest * 2^exponent, where `rest` is near 1 unless it is 0 or not finite.
struct Unbounded {
  Tensor rest;
  Tensor exponent;
};

/// That of 0, which loses to any other in a sum.
constexpr std::int64_t lowest_exponent = -(std::int64_t{1} << 56);

Unbounded unbounded(const Tensor& x, const Tensor& exponent = 0) {
  const Tensor own = exponent_of(largest_part(x));
  return {x * power_of_two(-own, x.dtype()), where(x == 0, lowest_exponent, convert(own, DType::int64) + exponent)};
}

/// Its rest is not brought near 1.
Unbounded operator*(const Unbounded& a, const Unbounded& b) {
  return {where((a.rest == 0) | (b.rest == 0), 0, a.rest * b.rest), a.exponent + b.exponent};
}

Unbounded operator+(const Unbounded& a, const Unbounded& b) {
  const Tensor exponent = maximum(a.exponent, b.exponent);
  const auto aligned = [&](const Unbounded& x) {
    const DType dtype = x.rest.dtype();
    return x.rest * power_of_two(maximum(x.exponent - exponent, 1 - FloatFormat(dtype).bias), dtype);
  };
  return unbounded(aligned(a) + aligned(b), exponent);
}

/// Along one axis, in one direction. Each group is a line of its own.
class Sweep {
 public:
  Sweep(const Tensor& x, int axis, const Tensor& groups, bool goes_back)
      : axis_(axis), length_(x.shape(axis)), goes_back_(goes_back) {
    const Tensor place =
        reshape(primitive::iota(length_, DType::int64), spliced(Dims::filled(x.ndim(), 1), axis, axis + 1, {length_}));
    is_first_ = place == (goes_back ? length_ - 1 : 0);
    if (groups.defined()) is_first_ = is_first_ | (groups != moved(groups, 1));
  }

  /// The element before each in its line, and `initial`, which is 0 or 1, for the first.
  Unbounded previous(const Unbounded& x, int initial = 0) const {
    return {where(is_first_, initial, moved(x.rest, 1)),
            where(is_first_, initial == 0 ? lowest_exponent : 0, moved(x.exponent, 1))};
  }

  /// `x` with 0 at the first element of each line, or with 0 at all others.
  Unbounded without_first(const Unbounded& x) const { return zero_where(is_first_, x); }
  Unbounded only_first(const Unbounded& x) const { return zero_where(~is_first_, x); }

  /// y[i] = factor[i] y[i - 1] + term[i], where `factor` is 0 at the first element of each line. After each round, an
  /// element has taken in twice as many of those before it.
  Unbounded recurrence(Unbounded factor, Unbounded term) const {
    for (std::int64_t reach = 1; reach < length_; reach *= 2) {
      const auto earlier = [&](const Unbounded& x) {
        return Unbounded{moved(x.rest, reach), moved(x.exponent, reach)};
      };
      term = factor * earlier(term) + term;
      const Unbounded product = factor * earlier(factor);
      factor = unbounded(product.rest, product.exponent);
    }
    return term;
  }

 private:
  static Unbounded zero_where(const Tensor& mask, const Unbounded& x) {
    return {where(mask, 0, x.rest), where(mask, lowest_exponent, x.exponent)};
  }

  Tensor moved(const Tensor& x, std::int64_t reach) const { return roll(x, {goes_back_ ? -reach : reach}, axis_); }

  int axis_;
  std::int64_t length_;
  bool goes_back_;
  Tensor is_first_;
};

/// A value, and its mixed derivative along each subset of some directions. The bits of an index name the subset.
using Jet = std::vector<Unbounded>;

/// From `value`, which follows a recurrence with `factor`. `slopes` are the derivatives of the factor.
Jet jet_of(const Unbounded& value, const Unbounded& factor, const std::vector<Unbounded>& slopes, const Sweep& sweep,
           int initial) {
  Jet jet{value};
  for (std::size_t subset = 1; subset < std::size_t{1} << slopes.size(); ++subset) {
    Unbounded term;
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      const std::size_t rest = subset & ~(std::size_t{1} << i);
      if (rest == subset) continue;
      const Unbounded part = slopes[i] * sweep.previous(jet[rest], rest == 0 ? initial : 0);
      term = term.rest.defined() ? term + part : part;
    }
    jet.push_back(sweep.recurrence(factor, term));
  }
  return jet;
}

// The operands: the factors, their groups, the weights of the products, and any number of directions.
constexpr std::size_t weights_at = 2;

/// Without weights, the mixed derivative of the products along the directions. With them, the derivative by each factor
/// of the weighted sum of that.
Tensors derivative_body(std::span<const Tensor> operands, Attributes attributes) {
  const Tensor& x = operands[0];
  const Tensor& weights = operands[weights_at];
  const auto axis = static_cast<int>(attributes[0]);
  const auto rounded = [](const Unbounded& y) { return Tensors{times_power_of_two(y.rest, y.exponent)}; };
  const Unbounded factors = unbounded(x);
  std::vector<Unbounded> slopes;
  for (const Tensor& direction : operands.subspan(weights_at + 1)) slopes.push_back(unbounded(direction));

  const Sweep onward(x, axis, operands[1], false);
  const Unbounded links = onward.without_first(factors);
  const Jet products = jet_of(onward.recurrence(links, onward.only_first(factors)), links, slopes, onward, 1);
  if (!weights.defined()) return rounded(products.back());

  const Sweep back(x, axis, operands[1], true);
  const Unbounded next = back.previous(factors);
  for (Unbounded& slope : slopes) slope = back.previous(slope);
  const Jet tails = jet_of(back.recurrence(next, unbounded(weights)), next, slopes, back, 0);
  Unbounded total = onward.previous(products[0], 1) * tails.back();
  for (std::size_t subset = 1; subset < products.size(); ++subset) {
    total = total + onward.previous(products[subset]) * tails[products.size() - 1 - subset];
  }
  return rounded(total);
}

/// Paired with a gradient, either form is the weighted sum of a mixed derivative. That is linear in the weights and in
/// each direction, so its gradient by one of those is the derivative without it.
Tensor derivative(const Tensors& operands, std::int64_t axis) {
  static const Operator op("running_products_derivative", derivative_body, [](const Backward& call) {
    Tensors paired(call.inputs.begin(), call.inputs.end());
    (paired[weights_at].defined() ? paired.emplace_back() : paired[weights_at]) = conj(call.gradients[0]);
    Tensors gradients(call.inputs.size());
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (!call.needed[i]) continue;
      Tensors others = paired;
      if (i == weights_at) others[i] = Tensor();
      if (i > weights_at) others.erase(others.begin() + static_cast<std::ptrdiff_t>(i));
      gradients[i] = conj(derivative(others, call.attributes[0]));
    }
    return gradients;
  });
  return op(operands, {&axis, 1});
}

}  // namespace

Tensor running_products_gradient(const Tensor& gradient, const Tensor& x, int axis, const Tensor& groups) {
  return conj(derivative({x, groups, conj(gradient)}, axis));
}

}  // namespace onefold::ops
