// The derivatives here divide only by the gaps between kept and dropped singular values. So they hold at every order
// where values repeat or vanish on one side of the tolerance, unlike those of the SVD.

#include "ops/linalg/pseudo_inverse.h"

#include "onefold/composite.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/factorization.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/reduction.h"
#include "ops/linalg/matrices.h"
#include "ops/support/accumulation.h"
#include "ops/support/promotion.h"
#include "ops/support/shapes.h"

namespace onefold::ops {
namespace {

/// Y of Y - left Y right = c. The eigenvectors of both Hermitian matrices are `v`, and `products[i, j]` is that of
/// eigenvalue i of `left` and j of `right`. These two only serve to solve it, and have no gradients.
Tensor solve_stein(const Tensor& left, const Tensor& right, const Tensor& c, const Tensor& v, const Tensor& products) {
  static const Composite op(
      "solve_stein",
      [](const Tensor&, const Tensor&, const Tensor& c, const Tensor& v, const Tensor& products) {
        return c + matmul(matmul(v, matmul(matmul(adjoint(v), c), v) * (products / (1 - products))), adjoint(v));
      },
      [](const Tensor& gradient, const Tensor& y, const Tensor& left, const Tensor& right, const Tensor&,
         const Tensor& v, const Tensor& products) {
        const Tensor by_c = solve_stein(left, right, gradient, v, products);
        return Tensors{matmul(by_c, adjoint(matmul(y, right))), matmul(adjoint(matmul(left, y)), by_c), by_c, {}, {}};
      });
  return op(left, right, c, v, products);
}

/// The inverse of the kept part of a matrix that is not wide, the dropped part, and two operands for `solve_stein`.
using Parts = std::array<Tensor, 4>;

Parts split_body(const Tensor& x, const Tensor& rtol) {
  const auto [u, s, vh] = linalg::svd(x, false);
  const Tensor is_kept = significant(s, rtol);
  const Tensor v = adjoint(vh);
  return {matmul(where(as_row(is_kept), v / as_row(s), 0), adjoint(u)), matmul(u * as_row(where(is_kept, 0, s)), vh), v,
          where(as_column(~is_kept) & as_row(is_kept), square(as_column(s) / as_row(s)), 0)};
}

/// With inverse P and dropped part N, the kept spaces turn by X on the left and Y on the right:
///
///     X = ((I - x P) dx + N Y) P            dP = -P dx P + Y P + P X^H
///     Y = ((I - P x) dx^H + N^H X) P^H      dN = (I - x P) dx (I - P x) - X^H N - N Y
Tensors split_rule(const Parts& gradients, const Parts& parts, const Tensor& x, const Tensor& /*rtol*/) {
  if (x.size() == 0) return {Tensor(), Tensor()};
  // With P near 1, its square and that of N stay in range.
  const Tensor largest = max(abs(stop_gradient(parts[0])), {-2, -1}, true);
  const Tensor unit = where(largest == 0, 1, largest);
  const Tensor a = x * unit;
  const Tensor p = parts[0] / unit;
  const Tensor n = parts[1] * unit;
  const Tensor by_p = gradients[0].defined() ? gradients[0] * unit : zeros_like(p);
  const Tensor gram = matmul(p, adjoint(p));
  Tensor by_turn = matmul(by_p, adjoint(p));
  Tensor off_range = matmul(adjoint(by_p), gram);
  const Tensor within = matmul(adjoint(p), by_turn);
  const auto off_rows = [&](const Tensor& matrix) { return matrix - matmul(matrix, matmul(p, a)); };
  Tensor by_n;
  if (gradients[1].defined()) {
    by_n = gradients[1] / unit;
    by_turn = by_turn - matmul(adjoint(n), by_n);
    off_range = off_range - matmul(n, adjoint(matmul(p, by_n)));
  }
  const Tensor z = solve_stein(matmul(adjoint(n), n), gram, by_turn + matmul(adjoint(n), off_range),
                               stop_gradient(parts[2]), stop_gradient(parts[3]));
  if (by_n.defined()) off_range = off_range + off_rows(by_n);
  const Tensor turns = matmul(adjoint(p), off_rows(adjoint(z))) + matmul(n, matmul(z, gram));
  return {(turns - within + off_range - matmul(a, matmul(p, off_range))) * unit, {}};
}

}  // namespace

Tensor significant(const Tensor& s, const Tensor& rtol) {
  const Tensor largest = narrowed(s, s.ndim() - 1, 0, std::min<std::int64_t>(s.shape(-1), 1));
  return s > largest * as_column(convert(rtol, s.dtype()));
}

Tensor pseudo_inverse(const Tensor& x, const Tensor& rtol) {
  static const Composite split("split_spectrum", split_body, split_rule);
  // The products in the rule are small for a tall matrix.
  const auto turned = [&](const Tensor& matrix) { return x.shape(-2) < x.shape(-1) ? adjoint(matrix) : matrix; };
  return turned(split(turned(x), rtol)[0]);
}

}  // namespace onefold::ops
