// The derivatives of the determinant. Each order is computed afresh in the basis of the SVD, where the matrix is
// diagonal. The singular vectors themselves are never differentiated, since they have no derivative at repeated values.

#include "ops/linalg/cofactors.h"

#include <cmath>

#include "onefold/ops/creation.h"
#include "onefold/ops/factorization.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/reduction.h"
#include "ops/linalg/matrices.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/shapes.h"

namespace onefold::ops {
namespace {

/// For each i, the product of all elements of `s` but number i, without dividing by it.
Tensor products_without_one(const Tensor& s) {
  return prod(where(diagonal_mask(s.shape(-1), s.shape(-1)), 1, as_row(s)), -1);
}

/// The derivative of the adjugate of diag(s) along `direction`.
Tensor adjugate_slope(const Tensor& s, const Tensor& direction) {
  const Tensor same = diagonal_mask(s.shape(-1), s.shape(-1));
  const Tensor without_two = where(same, 0, products_without_one(where(same, 1, as_row(s))));
  return diagonal_matrix(sum(without_two * as_row(linalg::diagonal(direction)), -1)) - without_two * direction;
}

/// The mixed derivative of the adjugate at the identity, along each of `directions`. That along a subset of them
/// follows from the smaller subsets, by differentiating x adj(x) = det(x) I.
Tensor adjugate_derivative_at_identity(const Tensors& directions) {
  const Tensor identity = identity_like(directions[0]);
  Tensors along(std::size_t{1} << directions.size());
  for (std::size_t subset = 1; subset < along.size(); ++subset) {
    for (std::size_t i = 0; i < directions.size(); ++i) {
      const std::size_t rest = subset & ~(std::size_t{1} << i);
      if (rest == subset) continue;
      const Tensor term = rest == 0 ? directions[i] : matmul(directions[i], along[rest]);
      if (!along[subset].defined()) along[subset] = per_matrix(linalg::trace(term)) * identity;
      along[subset] = along[subset] - term;
    }
  }
  return along.back();
}

/// Likewise at diag(s), for descending `s` that outnumber the directions.
///
/// Scaling diag(s) to the identity would divide by the small values. But the result is affine in each of them. So each
/// of the smallest, one for each direction, is replaced by plus and by minus the next larger value, and the results for
/// all those signs are interpolated. The larger values give ratios of at most 1.
Tensor adjugate_derivative(const Tensor& s, const Tensors& directions) {
  const int axis = s.ndim() - 1;
  const std::int64_t order = std::ssize(directions);
  const std::int64_t larger = s.shape(-1) - order - 1;
  const Tensor unit = narrowed(s, axis, larger, 1);
  const Tensor bit = primitive::iota(s.shape(-1), DType::int64) - (larger + 1);
  const Tensor choice = as_column(primitive::iota(std::int64_t{1} << order, DType::int64));
  const Tensor signs = convert(1 - 2 * ((choice >> bit) & 1), s.dtype());
  const Tensor ratio = as_row(where(s == unit, 1, minimum(s, unit) / maximum(s, unit)));
  const Tensor inverse = where(bit < 0, ratio, signs);
  const Tensor weight = prod(where(bit < 0, 1, (signs + ratio) * 0.5), -1);
  Tensors scaled;
  for (const Tensor& direction : directions) scaled.push_back(as_column(inverse) * expand_dims(direction, -3));
  const Tensor mean = sum(per_matrix(weight) * adjugate_derivative_at_identity(scaled) * as_row(inverse), -3);
  return mean * per_matrix(prod(narrowed(s, axis, 0, larger), -1));
}

/// The cofactors of a product are the product of the cofactors.
Tensor through_svd(const Tensor& x, Tensors directions) {
  const auto [u, s, vh] = linalg::svd(x);
  for (Tensor& direction : directions) direction = matmul(matmul(adjoint(u), direction), adjoint(vh));
  const Tensor left = directions.empty()       ? adjoint(vh) * as_row(products_without_one(s))
                      : directions.size() == 1 ? matmul(adjoint(vh), adjugate_slope(s, directions[0]))
                                               : matmul(adjoint(vh), adjugate_derivative(s, directions));
  return per_matrix(sign(linalg::det(u) * linalg::det(vh))) * matrix_transpose(matmul(left, adjoint(u)));
}

Tensors cofactors_body(std::span<const Tensor> operands, Attributes /*attributes*/) {
  const Tensor& x = operands[0];
  const Tensors directions(operands.begin() + 1, operands.end());
  if (std::ssize(directions) >= x.shape(-1)) return {zeros_like(x)};
  if (!directions.empty()) return {convert(through_svd(widened(x), directions), x.dtype())};
  const Tensor regular = matrix_transpose(factorized(LapackRoutine::adjugate, {x})[0]);
  const Tensor is_singular = isnan(first_rows(columns_of(regular, 0, 1), 1));
  return {where(is_singular, through_svd(only_where(is_singular, x), {}), regular)};
}

/// The mixed derivative of the cofactors of `operands[0]` along the other operands. It is symmetric in them and in the
/// gradient that it is paired with.
Tensor cofactors_along(const Tensors& operands) {
  static const Operator op("cofactors", cofactors_body, [](const Backward& call) {
    Tensors gradients(call.inputs.size());
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (!call.needed[i]) continue;
      Tensors others(call.inputs.begin(), call.inputs.end());
      if (i > 0) others.erase(others.begin() + static_cast<std::ptrdiff_t>(i));
      others.push_back(conj(call.gradients[0]));
      gradients[i] = conj(cofactors_along(others));
    }
    return gradients;
  });
  return op(operands);
}

}  // namespace

Tensor cofactors(const Tensor& x) { return cofactors_along({x}); }

}  // namespace onefold::ops
