// The operators of factorization.h that rest on LU.

#include <cmath>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/complex.h"
#include "onefold/ops/factorization.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "ops/linalg/cofactors.h"
#include "ops/linalg/degeneracy.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/system.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"

// A rule computes a result of a half type again, since that was rounded.

namespace onefold {

using namespace ops;

namespace {

Tensor solve_body(const Tensor& a, const Tensor& b) {
  check_square(a);
  const System system(a, b, true);
  return system.solution(factorized(LapackRoutine::solve, {system.matrix, system.columns})[0]);
}

Tensors solve_rule(const Tensor& gradient, const Tensor& output, const Tensor& a, const Tensor& b) {
  const auto as_matrix = [&](const Tensor& x) { return b.ndim() == 1 ? as_column(x) : x; };
  const Tensor x = is_half(output.dtype()) ? linalg::solve(working(a), b) : output;
  const Tensor by_b = linalg::solve(adjoint(convert(a, x.dtype())), as_matrix(gradient));
  return {-matmul(by_b, adjoint(as_matrix(x))), b.ndim() == 1 ? squeeze(by_b, -1) : by_b};
}

/// The determinant, its sign and the logarithm of its magnitude.
Tensors determinant_of(const Tensor& x) {
  check_square(x);
  Tensors results = factorized(LapackRoutine::determinant, {working(x)});
  for (Tensor& result : results) {
    const DType dtype = is_complex(result.dtype()) ? inexact_dtype(x) : real_dtype(inexact_dtype(x));
    result = convert(squeeze(result, {-2, -1}) + 0, dtype);  // adding 0 turns -0 into 0
  }
  return results;
}

using Pair = std::array<Tensor, 2>;

Pair slogdet_body(const Tensor& x) {
  const Tensors results = determinant_of(x);
  return {results[1], results[2]};
}

Tensors slogdet_rule(const Pair& gradients, const Pair& outputs, const Tensor& x) {
  const auto& [by_sign, by_size] = gradients;
  Tensor weight = by_size;
  if (by_sign.defined() && is_complex(x.dtype())) {
    const Tensor turn = by_sign * conj(outputs[0]);
    weight = by_size.defined() ? by_size + (turn - real(turn)) : turn - real(turn);
  }
  if (!weight.defined()) return {Tensor()};
  const Tensor is_singular = per_matrix(outputs[0]) == 0;
  const Tensor inverse = linalg::inv(where(is_singular, identity_like(working(x)), working(x)));
  // A singular matrix that the loss does not use has a gradient of 0.
  const Tensor factor = without_tangent(per_matrix(weight), is_singular);
  return {factor * where(is_singular & (factor != 0), NAN, adjoint(inverse))};
}

}  // namespace

Tensor linalg::solve(const Tensor& x1, const Tensor& x2, Out out) {
  static const Composite op("solve", solve_body, solve_rule);
  return op(x1, x2, out);
}

Tensor linalg::inv(const Tensor& x, Out out) {
  static const Composite op(
      "inv",
      [](const Tensor& x) {
        check_square(x);
        const Tensor a = working(x);
        return convert(factorized(LapackRoutine::solve, {a, identity_like(a)})[0], inexact_dtype(x));
      },
      [](const Tensor& gradient, const Tensor& output, const Tensor& x) {
        const Tensor y = adjoint(is_half(x.dtype()) ? inv(working(x)) : output);
        return Tensors{-matmul(matmul(y, gradient), y)};
      });
  return op(x, out);
}

Tensor linalg::det(const Tensor& x, Out out) {
  static const Composite op(
      "det", [](const Tensor& x) { return determinant_of(x)[0]; },
      [](const Tensor& gradient, const Tensor&, const Tensor& x) {
        return Tensors{per_matrix(gradient) * conj(cofactors(working(x)))};
      });
  return op(x, out);
}

std::array<Tensor, 2> linalg::slogdet(const Tensor& x) {
  static const Composite op("slogdet", slogdet_body, slogdet_rule);
  return op(x);
}

Tensor linalg::matrix_power(const Tensor& x, std::int64_t n, Out out) {
  static const Composite op("matrix_power", [](const Tensor& x, std::int64_t n) {
    check_square(x);
    Tensor factor = convert(x, Domain::complex_numeric);
    if (n == 0) return stretched(identity_like(factor), x.shape());
    if (n < 0) factor = inv(factor);
    Tensor power;
    for (std::uint64_t rest = n < 0 ? -static_cast<std::uint64_t>(n) : n; rest > 0; rest /= 2) {
      if (rest % 2 == 1) power = power.defined() ? matmul(power, factor) : factor;
      if (rest > 1) factor = matmul(factor, factor);
    }
    return power;
  });
  return op(x, n, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  sample("linalg.solve", square_systems, factored).prepared(regular);
  sample("linalg.inv", square_matrices, factored).prepared(regular);
  sample("linalg.det", square_matrices, factored);
  sample("linalg.slogdet", square_matrices, factored).prepared(regular);
  sample("linalg.matrix_power", square_matrices, factored, {{"n", 3}});
});

}  // namespace onefold::sampling
