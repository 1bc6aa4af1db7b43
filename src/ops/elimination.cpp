// The operators of factorization.h that rest on LU.

#include <cmath>
#include <limits>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/complex.h"
#include "onefold/ops/factorization.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "onefold/ops/reduction.h"
#include "ops/accumulation.h"
#include "ops/broadcasting.h"
#include "ops/matrices.h"

// A rule computes a result of a half type again, since that was rounded.

namespace onefold {

using namespace ops;

namespace {

Tensor per_matrix(const Tensor& x) { return as_column(as_column(x)); }

Tensor solve_body(const Tensor& a, const Tensor& b) {
  check_square(a);
  check(b.ndim() > 0 && b.shape(b.ndim() == 1 ? 0 : -2) == a.shape(-1), ErrorKind::shape,
        "x2 must be [n] or [..., n, k] for x1 [..., n, n], got shapes ", a.shape(), " and ", b.shape());
  const DType dtype = promoted({a, b}, Domain::complex_floating);
  const DType wide = promote_types(dtype, DType::float32);
  const Tensor columns = convert(b.ndim() == 1 ? as_column(b) : b, wide);
  const Tensor x = convert(factorized(LapackRoutine::solve, {convert(a, wide), columns})[0], dtype);
  return b.ndim() == 1 ? squeeze(x, -1) : x;
}

Tensors solve_rule(const Tensor& gradient, const Tensor& output, const Tensor& a, const Tensor& b) {
  const auto as_matrix = [&](const Tensor& x) { return b.ndim() == 1 ? as_column(x) : x; };
  const Tensor x = is_half(output.dtype()) ? linalg::solve(working(a), b) : output;
  const Tensor by_b = linalg::solve(adjoint(convert(a, x.dtype())), as_matrix(gradient));
  return {-matmul(by_b, adjoint(as_matrix(x))), b.ndim() == 1 ? squeeze(by_b, -1) : by_b};
}

Tensor pivots_of(const Tensor& x) {
  check_square(x);
  return squeeze(factorized(LapackRoutine::pivots, {working(x)})[0], -1);
}

/// LAPACK is not called for a matrix of NaN, so this also takes matrices out of a batch.
Tensor only_where(const Tensor& wanted, const Tensor& x) { return where(wanted, x, NAN); }

/// For each i, the product of all elements of `s` but number i, without dividing by it.
Tensor products_without_one(const Tensor& s) {
  return prod(where(diagonal_mask(s.shape(-1), s.shape(-1)), 1, as_row(s)), -1);
}

/// For each i and each other j, that of all but those two.
Tensor products_without_two(const Tensor& s) {
  const Tensor same = diagonal_mask(s.shape(-1), s.shape(-1));
  return where(same, 0, products_without_one(where(same, 1, as_row(s))));
}

/// The conjugate of the matrix of cofactors, which is conj(det(x)) x^-H wherever that exists. Elsewhere it comes from
/// the SVD: the cofactors of a product are the product of the cofactors, and those of a diagonal matrix need no
/// division.
Tensor cofactors(const Tensor& x) {
  static const Composite op(
      "cofactors",
      [](const Tensor& x) {
        const double smallest_normal = real_dtype(x.dtype()) == DType::float64 ? std::numeric_limits<double>::min()
                                                                               : std::numeric_limits<float>::min();
        const Tensor determinant = per_matrix(linalg::det(x));
        const Tensor regular = isfinite(determinant) & (abs(determinant) >= smallest_normal);
        const auto [u, s, vh] = linalg::svd(only_where(~regular, x));
        const Tensor phase = per_matrix(sign(linalg::det(u) * linalg::det(vh)));
        return where(regular, adjoint(determinant * linalg::inv(only_where(regular, x))),
                     conj(phase) * matmul(u * as_row(products_without_one(s)), vh));
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& x) {
        const auto [u, s, vh] = linalg::svd(x);
        const Tensor phase = per_matrix(linalg::det(u) * linalg::det(vh));
        const Tensor g = conj(phase * matmul(matmul(adjoint(u), gradient), adjoint(vh)));
        const Tensor weights = products_without_two(s);
        const Tensor inner =
            diagonal_matrix(sum(weights * as_row(linalg::diagonal(g)), -1)) - weights * matrix_transpose(g);
        return Tensors{matmul(matmul(u, inner), vh)};
      });
  return op(x);
}

using Pair = std::array<Tensor, 2>;

Pair slogdet_body(const Tensor& x) {
  const Tensor pivots = pivots_of(x);
  const DType dtype = inexact_dtype(x);
  // Adding 0 turns -0 into 0.
  return {convert(prod(sign(pivots), -1) + 0, dtype), convert(sum(log(abs(pivots)), -1), real_dtype(dtype))};
}

Tensors slogdet_rule(const Pair& gradients, const Pair& outputs, const Tensor& x) {
  const auto& [by_sign, by_size] = gradients;
  Tensor weight = by_size;
  if (by_sign.defined() && is_complex(x.dtype())) {
    const Tensor turn = by_sign * conj(outputs[0]);
    weight = by_size.defined() ? by_size + (turn - real(turn)) : turn - real(turn);
  }
  if (!weight.defined()) return {Tensor()};
  return {per_matrix(weight) * adjoint(linalg::inv(only_where(per_matrix(outputs[0]) != 0, working(x))))};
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
      "det", [](const Tensor& x) { return convert(prod(pivots_of(x), -1) + 0, inexact_dtype(x)); },
      [](const Tensor& gradient, const Tensor&, const Tensor& x) {
        return Tensors{per_matrix(gradient) * cofactors(working(x))};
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
