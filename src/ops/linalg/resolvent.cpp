#include "ops/linalg/resolvent.h"

#include "onefold/composite.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/manipulation.h"
#include "ops/linalg/matrices.h"
#include "ops/support/accumulation.h"

namespace onefold::ops {
namespace {

using Pair = std::array<Tensor, 2>;

/// The gradient of the vectors `v` that the solution `y` for `b` is kept across. `by_b` solves for its gradient `by_y`.
Tensor by_vectors(const Tensor& v, const Tensor& b, const Tensor& y, const Tensor& by_b, const Tensor& by_y) {
  return -(by_b * as_row(vecdot(b, v, -2)) + y * as_row(vecdot(by_y, v, -2)));
}

Pair svd_body(const Tensor& /*x*/, const Tensor& s, const Tensor& u, const Tensor& v, const Tensor& b_u,
              const Tensor& b_v, const Tensor& dropped) {
  const std::int64_t k = s.shape(-1);
  const Tensor along_u = matmul(adjoint(u), b_u);
  const Tensor along_v = matmul(adjoint(v), b_v);
  const Tensor sums = as_row(s) + as_column(s);
  const auto weights = [&](const Tensor& own, const Tensor& other) {
    // The two terms would cancel for a small s[j], so they are over one denominator.
    const Tensor both = (as_row(s) / sums * own + as_column(s) / sums * other) / gaps(s);
    const Tensor kept = where(columns_of(dropped, 0, k), (own - other) * 0.5 / sums, both);
    return where(diagonal_mask(k, k) | columns_of(dropped, k, 2 * k), 0, kept);
  };
  Tensor y_u = matmul(u, weights(along_u, along_v));
  if (u.shape(-2) > k) {
    const Tensor vanishes = matrix_transpose(columns_of(dropped, 2 * k, 2 * k + 1));
    y_u = y_u + where(vanishes, 0, (b_u - matmul(u, along_u)) / as_row(s));
  }
  return {y_u, matmul(v, weights(along_v, along_u))};
}

Tensors svd_rule(const Pair& gradients, const Pair& y, const Tensor& x, const Tensor& s, const Tensor& u,
                 const Tensor& v, const Tensor& b_u, const Tensor& b_v, const Tensor& dropped) {
  const Tensor by_y_u = gradients[0].defined() ? gradients[0] : zeros_like(u);
  const Tensor by_y_v = gradients[1].defined() ? gradients[1] : zeros_like(v);
  const auto [by_b_u, by_b_v] = svd_resolvent(x, s, u, v, by_y_u, by_y_v, dropped);
  return {matmul(by_b_u, adjoint(y[1])) + matmul(y[0], adjoint(by_b_v)),
          -real(vecdot(by_b_u, y[0], -2) + vecdot(by_b_v, y[1], -2)),
          by_vectors(u, b_u, y[0], by_b_u, by_y_u),
          by_vectors(v, b_v, y[1], by_b_v, by_y_v),
          by_b_u,
          by_b_v,
          {}};
}

}  // namespace

Tensor eigh_resolvent(const Tensor& x, const Tensor& values, const Tensor& v, const Tensor& b, const Tensor& dropped) {
  static const Composite op(
      "eigh_resolvent",
      [](const Tensor& /*x*/, const Tensor& values, const Tensor& v, const Tensor& b, const Tensor& dropped) {
        const Tensor diagonal = diagonal_mask(v.shape(-1), v.shape(-1));
        return matmul(v, where(diagonal | dropped, 0, matmul(adjoint(v), b) / gaps(values)));
      },
      [](const Tensor& gradient, const Tensor& y, const Tensor& x, const Tensor& values, const Tensor& v,
         const Tensor& b, const Tensor& dropped) {
        const Tensor by_b = eigh_resolvent(x, values, v, gradient, dropped);
        return Tensors{hermitian_part(matmul(by_b, adjoint(y))), -real(vecdot(by_b, y, -2)),
                       by_vectors(v, b, y, by_b, gradient), by_b, Tensor()};
      });
  return op(x, values, v, b, dropped);
}

Pair svd_resolvent(const Tensor& x, const Tensor& s, const Tensor& u, const Tensor& v, const Tensor& b_u,
                   const Tensor& b_v, const Tensor& dropped) {
  static const Composite op("svd_resolvent", svd_body, svd_rule);
  return op(x, s, u, v, b_u, b_v, dropped);
}

}  // namespace onefold::ops
