#include "onefold/ops/factorization.h"

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/complex.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "ops/accumulation.h"
#include "ops/broadcasting.h"
#include "ops/matrices.h"
#include "ops/shapes.h"

// A rule computes results of a half type again, since those were rounded. It has no gradient for a result that was not
// used, and then leaves out that result's terms, which divide by gaps in the spectrum.

namespace onefold {

using namespace ops;

namespace {

using Pair = std::array<Tensor, 2>;
using Triple = std::array<Tensor, 3>;

/// The sum, where an undefined tensor is 0.
Tensor plus(const Tensor& a, const Tensor& b) { return !a.defined() ? b : b.defined() ? a + b : a; }

Tensor columns_of(const Tensor& x, std::int64_t begin, std::int64_t end) {
  return narrowed(x, x.ndim() - 1, begin, end - begin);
}

Tensor first_rows(const Tensor& x, std::int64_t count) { return narrowed(x, x.ndim() - 2, 0, count); }

Tensor diagonal_mask_of(const Tensor& square) { return diagonal_mask(square.shape(-1), square.shape(-1)); }

/// The lower triangle, with its diagonal halved.
Tensor lower_half(const Tensor& x) { return where(diagonal_mask_of(x), x * 0.5, tril(x)); }

/// x[i, j] / divisor[i, j] off the diagonal, and 0 on it.
Tensor off_diagonal_ratio(const Tensor& x, const Tensor& divisor) {
  const Tensor diagonal = diagonal_mask_of(x);
  return where(diagonal, 0, x / where(diagonal, 1, divisor));
}

/// values[j] - values[i].
Tensor gaps(const Tensor& values) { return as_row(values) - as_column(values); }

/// The gradient of a basis, as one of its first `k` columns. The others are defined only by the space that they span,
/// so they are taken to turn no more than they must to stay orthogonal.
Tensor by_leading_columns(const Tensor& gradient, const Tensor& basis, std::int64_t k) {
  const std::int64_t all = basis.shape(-1);
  if (all == k) return gradient;
  const Tensor overlap = matmul(adjoint(columns_of(gradient, k, all)), columns_of(basis, 0, k));
  return columns_of(gradient, 0, k) - matmul(columns_of(basis, k, all), overlap);
}

Tensor cholesky_body(const Tensor& x, bool upper) {
  check_square(x);
  // The transposes do as well as adjoints, since both conjugations cancel.
  const auto oriented = [&](const Tensor& matrix) { return upper ? matrix_transpose(matrix) : matrix; };
  return convert(oriented(tril(factorized(LapackRoutine::cholesky, {oriented(working(x))})[0])), inexact_dtype(x));
}

Tensors cholesky_rule(const Tensor& gradient, const Tensor& output, const Tensor& x, bool upper) {
  const Tensor factor = is_half(x.dtype()) ? linalg::cholesky(working(x), upper) : output;
  const Tensor u = upper ? factor : adjoint(factor);
  const Tensor inner = lower_half(matmul(u, upper ? adjoint(gradient) : gradient));
  return {hermitian_part(solve_triangular(u, adjoint(solve_triangular(u, inner, false)), false))};
}

Pair qr_body(const Tensor& x, Vectors vectors) {
  check_matrices(x);
  const Tensors factors = factorized(LapackRoutine::qr, {working(x)}, vectors);
  return {convert(factors[0], inexact_dtype(x)), convert(triu(factors[1]), inexact_dtype(x))};
}

Tensors qr_rule(const Pair& gradients, const Pair& outputs, const Tensor& x, Vectors vectors) {
  const auto [basis, triangle] =
      is_half(x.dtype()) ? linalg::qr(working(x), vectors == Vectors::complete ? "complete" : "reduced") : outputs;
  const std::int64_t n = x.shape(-1);
  const std::int64_t k = std::min(x.shape(-2), n);
  const Tensor q = columns_of(basis, 0, k);
  const Tensor r = columns_of(first_rows(triangle, k), 0, k);
  Tensor by_q = gradients[0].defined() ? by_leading_columns(gradients[0], basis, k) : zeros_like(q);
  const Tensor by_r = first_rows(gradients[1].defined() ? gradients[1] : zeros_like(triangle), k);
  // The columns of a wide matrix after the first k give theirs of R as Q^H x.
  if (n > k) by_q = by_q + matmul(working(columns_of(x, k, n)), adjoint(columns_of(by_r, k, n)));
  const Tensor inner = matmul(r, adjoint(triu(columns_of(by_r, 0, k)))) - matmul(adjoint(by_q), q);
  const Tensor times_r = by_q + matmul(q, 2 * hermitian_part(lower_half(inner)));
  const Tensor by_leading = adjoint(solve_triangular(r, adjoint(times_r), false));
  return {n > k ? concat({by_leading, matmul(q, columns_of(by_r, k, n))}, -1) : by_leading};
}

/// The real first result of a routine.
Tensor spectrum(const Tensors& results, const Tensor& x) {
  return convert(squeeze(results[0], -1), real_dtype(inexact_dtype(x)));
}

Pair eigh_body(const Tensor& x) {
  check_square(x);
  const Tensors results = factorized(LapackRoutine::eigh, {working(x)});
  return {spectrum(results, x), convert(results[1], inexact_dtype(x))};
}

Tensors eigh_rule(const Pair& gradients, const Pair& outputs, const Tensor& x) {
  const auto [values, v] = is_half(x.dtype()) ? linalg::eigh(working(x)) : outputs;
  const auto& [by_values, by_v] = gradients;
  Tensor left = by_values.defined() ? v * as_row(by_values) : Tensor();
  if (by_v.defined())
    left = plus(left, matmul(v, off_diagonal_ratio(skew_part(matmul(adjoint(v), by_v)), gaps(values))));
  return {matmul(left, adjoint(v))};
}

Pair eig_body(const Tensor& x) {
  check_square(x);
  const Tensors results = factorized(LapackRoutine::eig, {working(x)});
  return {squeeze(results[0], -1), results[1]};
}

Tensors eig_rule(const Pair& gradients, const Pair& outputs, const Tensor&) {
  const auto& [values, v] = outputs;
  const auto& [by_values, by_v] = gradients;
  Tensor inner = by_values.defined() ? diagonal_matrix(by_values) : Tensor();
  if (by_v.defined()) {
    // The vectors keep their norms, so the gradient along each does not count.
    const Tensor across = by_v - v * as_row(real(vecdot(v, by_v, -2)));
    inner = plus(inner, off_diagonal_ratio(matmul(adjoint(v), across), conj(gaps(values))));
  }
  return {linalg::solve(adjoint(v), matmul(inner, adjoint(v)))};
}

Triple svd_body(const Tensor& x, bool full_matrices) {
  check_matrices(x);
  const Tensors results =
      factorized(LapackRoutine::svd, {working(x)}, full_matrices ? Vectors::complete : Vectors::reduced);
  return {convert(results[1], inexact_dtype(x)), spectrum(results, x), convert(results[2], inexact_dtype(x))};
}

/// What the gradient of U gives, as G of the gradient G V^H. With the sides exchanged, that of V gives the adjoint.
Tensor through_singular_vectors(const Tensor& gradient, const Tensor& basis, const Tensor& s) {
  const std::int64_t k = s.shape(-1);
  const Tensor u = columns_of(basis, 0, k);
  const Tensor by_u = by_leading_columns(gradient, basis, k);
  const Tensor overlap = matmul(adjoint(u), by_u);
  const Tensor turn = skew_part(overlap);
  const Tensor sums = as_row(s) + as_column(s);
  // Only complex vectors have a phase, whose gradient lies on the diagonal.
  const Tensor inner =
      off_diagonal_ratio(turn, gaps(s)) + (is_complex(u.dtype()) ? turn / sums : off_diagonal_ratio(turn, sums));
  const Tensor within = matmul(u, inner);
  return u.shape(-2) == k ? within : within + (by_u - matmul(u, overlap)) / as_row(s);
}

Tensors svd_rule(const Triple& gradients, const Triple& outputs, const Tensor& x, bool full_matrices) {
  const auto [all_u, s, all_vh] = is_half(x.dtype()) ? linalg::svd(working(x), full_matrices) : outputs;
  const auto& [by_u, by_s, by_vh] = gradients;
  const Tensor u = columns_of(all_u, 0, s.shape(-1));
  Tensor left = by_s.defined() ? u * as_row(by_s) : Tensor();
  if (by_u.defined()) left = plus(left, through_singular_vectors(by_u, all_u, s));
  const Tensor by_x = left.defined() ? matmul(left, first_rows(all_vh, s.shape(-1))) : Tensor();
  if (!by_vh.defined()) return {by_x};
  return {plus(by_x, matmul(u, adjoint(through_singular_vectors(adjoint(by_vh), adjoint(all_vh), s))))};
}

}  // namespace

Tensor linalg::cholesky(const Tensor& x, bool upper, Out out) {
  static const Composite op("cholesky", cholesky_body, cholesky_rule);
  return op(x, upper, out);
}

std::array<Tensor, 2> linalg::qr(const Tensor& x, std::string_view mode) {
  static const Composite op("qr", qr_body, qr_rule);
  blaming("qr", [&] {
    check(mode == "reduced" || mode == "complete", ErrorKind::value, "mode must be 'reduced' or 'complete', got '",
          mode, "'");
  });
  return op(x, mode == "complete" ? Vectors::complete : Vectors::reduced);
}

std::array<Tensor, 2> linalg::eigh(const Tensor& x) {
  static const Composite op("eigh", eigh_body, eigh_rule);
  return op(x);
}

Tensor linalg::eigvalsh(const Tensor& x, Out out) {
  static const Composite op(
      "eigvalsh",
      [](const Tensor& x) {
        check_square(x);
        return spectrum(factorized(LapackRoutine::eigh, {working(x)}, Vectors::none), x);
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& x) {
        return eigh_rule({gradient, {}}, eigh(working(x)), working(x));
      });
  return op(x, out);
}

std::array<Tensor, 2> linalg::eig(const Tensor& x) {
  static const Composite op("eig", eig_body, eig_rule);
  return op(x);
}

Tensor linalg::eigvals(const Tensor& x, Out out) {
  // Without the vectors, LAPACK might give the values in another order than their gradient would find.
  static const Composite op("eigvals", [](const Tensor& x) { return eig(x)[0]; });
  return op(x, out);
}

std::array<Tensor, 3> linalg::svd(const Tensor& x, bool full_matrices) {
  static const Composite op("svd", svd_body, svd_rule);
  return op(x, full_matrices);
}

Tensor linalg::svdvals(const Tensor& x, Out out) {
  static const Composite op(
      "svdvals",
      [](const Tensor& x) {
        check_matrices(x);
        return spectrum(factorized(LapackRoutine::svd, {working(x)}, Vectors::none), x);
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& x) {
        return svd_rule({Tensor(), gradient, Tensor()}, svd(working(x), false), working(x), false);
      });
  return op(x, out);
}

}  // namespace onefold
