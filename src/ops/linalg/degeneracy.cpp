#include "ops/linalg/degeneracy.h"

#include <cmath>

#include "onefold/composite.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/complex.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/logic.h"

namespace onefold::ops {
namespace {

/// What passes, as each further derivative turns a gradient into a tangent and back.
enum class Passing : std::uint8_t { first_gradient, tangent, gradient };

Tensor marked(const Tensor& x, const Tensor& mask, Passing passing) {
  static const Composite op(
      "without_tangent",
      [](const Tensor& x, const Tensor& mask, Passing passing) {
        if (passing == Passing::first_gradient) return x;
        return where(passing == Passing::tangent ? mask : mask & (x != 0), NAN, x);
      },
      [](const Tensor& gradient, const Tensor&, const Tensor&, const Tensor& mask, Passing passing) {
        return Tensors{marked(gradient, mask, passing == Passing::tangent ? Passing::gradient : Passing::tangent), {}};
      });
  return op(x, mask, passing);
}

}  // namespace

Tensor without_tangent(const Tensor& gradient, const Tensor& mask) {
  return marked(gradient, mask, Passing::first_gradient);
}

Tensor without_second_derivative(const Tensor& gradient, const Tensor& primal, const Tensor& mask) {
  static const Operator op(
      "without_second_derivative", [](std::span<const Tensor> inputs, Attributes) { return Tensors{inputs[0]}; },
      [](const Backward& call) {
        const Tensor& tangent = call.gradients[0];
        return Tensors{call.needed[1] ? marked(tangent, call.inputs[2], Passing::tangent) : tangent, {}, {}};
      });
  return op(Tensors{gradient, primal, mask});
}

Tensor constant_where(const Tensor& mask, const Tensor& x) { return where(mask, stop_gradient(x), x); }

Tensor zero_absorbing_product(const Tensor& a, const Tensor& b) {
  static const Composite op(
      "zero_absorbing_product", [](const Tensor& a, const Tensor& b) { return where((a == 0) | (b == 0), 0, a * b); },
      [](const Tensor& gradient, const Tensor&, const Tensor& a, const Tensor& b) {
        return Tensors{zero_absorbing_product(gradient, conj(b)), zero_absorbing_product(gradient, conj(a))};
      });
  return op(a, b);
}

}  // namespace onefold::ops
