#include "ops/linalg/qr_gradient.h"

#include "onefold/composite.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/factorization.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/norm.h"
#include "onefold/ops/reduction.h"
#include "ops/linalg/degeneracy.h"
#include "ops/linalg/matrices.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/shapes.h"
#include "transforms/coupling.h"

namespace onefold::ops {
namespace {

/// As a row of `width`: the columns from the first one that depends on those before it, to within rounding.
Tensor from_first_dependent(const Tensor& r, std::int64_t width) {
  const std::int64_t k = r.shape(-2);
  const Tensor square = columns_of(r, 0, k);
  const Tensor depends = abs(linalg::diagonal(square)) <= linalg::vector_norm(square * (8 * epsilon_of(r.dtype())), -2);
  const DiagonalGrid grid = diagonal_grid(k, width, 0);
  return any(as_column(depends) & (grid.column >= grid.diagonal), -2, true);
}

/// What the gradient of the extra columns of a complete Q gives to the leading ones, `q`.
///
/// Q is a product of reflectors, so it is I - W T^-H W^H, where W = I - q and T is the top square of W. LAPACK leaves
/// out the reflector of a column that is already 0 below the diagonal. Any nearby matrix has one that negates that
/// column of `q`, and with it T is regular.
Tensor through_completion(const Tensor& by_extra, const Tensor& q, const Tensor& x) {
  const std::int64_t k = q.shape(-1);
  const Tensor is_left_out = matrix_transpose(factorized(LapackRoutine::qr, {stop_gradient(x)}, Vectors::none)[0]) == 0;
  const auto reflected = [&](const Tensor& columns) { return where(is_left_out, -columns, columns); };
  const Tensor w = identity_like(q) - reflected(q);
  const Tensor inverse = linalg::inv(first_rows(w, k));
  const Tensor below = matmul(narrowed(w, w.ndim() - 2, k, w.shape(-2) - k), inverse);
  const Tensor by_below = matmul(adjoint(by_extra), w);
  const Tensor by_rows = matmul(concat({-matmul(adjoint(below), by_below), by_below}, -2), adjoint(inverse));
  return reflected(matmul(by_extra, below) + by_rows);
}

/// Refuses a loss that uses R from a dependent column on, even where that gets a gradient of 0.
Tensor checked_triangle(const Tensor& gradient, const Tensor& r, const Tensor& weights, const Tensor& /*x*/) {
  static const Composite op(
      "dependent_columns",
      [](const Tensor& gradient, const Tensor& r, const Tensor& weights) {
        const std::int64_t k = std::min(r.shape(-2), r.shape(-1));
        const Tensor lost = from_first_dependent(working(first_rows(r, k)), r.shape(-1));
        return refusing(gradient, any(lost & (triu(weights) != 0), {-2, -1}, true), Refusal::dependent_columns);
      },
      [](const Tensor& tangent, const Tensor&, const Tensor&, const Tensor&, const Tensor&) {
        return Tensors{tangent, {}, {}};
      });
  return op(gradient, r, weights);
}

const Coupling qr_coupling("qr", 1, {}, checked_triangle);

}  // namespace

Tensor qr_gradient(const Tensor& x, const Tensor& all_q, const Tensor& all_r, const Tensor& by_all_q,
                   const Tensor& by_all_r) {
  if (x.size() == 0) return {};
  const std::int64_t n = x.shape(-1);
  const std::int64_t k = all_q.shape(-1);
  // The columns before a dependent one are the factors of the columns of x before it, and keep their derivatives.
  const auto guarded = [&](const Tensor& gradient) {
    const Tensor lost = from_first_dependent(all_r, gradient.shape(-1));
    return refusing(without_tangent(gradient, lost), any(lost & (gradient != 0), {-2, -1}, true),
                    Refusal::dependent_columns);
  };
  const Tensor lost = from_first_dependent(all_r, k);
  const Tensor q = constant_where(lost, all_q);
  // Scaling R and the gradient of Q alike changes nothing, and keeps the products in range.
  const Tensor factor = range_factor(x);
  const Tensor r = where(lost, diagonal_mask(k, k), columns_of(all_r, 0, k) * factor);
  const Tensor by_r = by_all_r.defined() ? guarded(triu(by_all_r)) : zeros_like(all_r);
  Tensor by_q = by_all_q.defined() ? guarded(by_all_q) * factor : zeros_like(q);
  if (const std::int64_t all = by_q.shape(-1); all > k) {
    by_q = columns_of(by_q, 0, k) + through_completion(columns_of(by_q, k, all), q, x);
  }
  // The columns of a wide matrix after the first k give theirs of R as Q^H x.
  if (n > k) by_q = by_q + matmul(columns_of(x, k, n) * factor, adjoint(columns_of(by_r, k, n)));
  const Tensor inner = matmul(r, adjoint(columns_of(by_r, 0, k))) - matmul(adjoint(by_q), q);
  const Tensor times_r = by_q + matmul(q, 2 * hermitian_part(lower_half(inner)));
  const Tensor by_leading = adjoint(substitute(r, adjoint(times_r), false));
  return n > k ? concat({by_leading, matmul(q, columns_of(by_r, k, n))}, -1) : by_leading;
}

}  // namespace onefold::ops
