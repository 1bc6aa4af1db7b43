// The LU factors, and the systems that are solved by substitution.

#include "onefold/composite.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/solvers.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/system.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

using Pair = std::array<Tensor, 2>;
using Triple = std::array<Tensor, 3>;

Tensor with_unit_diagonal(const Tensor& x) { return where(diagonal_mask(x.shape(-2), x.shape(-1)), 1, x); }

Tensor rows_from(const Tensor& x, std::int64_t begin) { return narrowed(x, x.ndim() - 2, begin, x.shape(-2) - begin); }

/// The numbers of rows pass through LAPACK's step as float32.
void check_pivoted(const Tensor& x) {
  check_matrices(x);
  check(x.shape(-2) <= 1 << 24, ErrorKind::shape, "the matrices must have at most 2^24 rows, got shape ", x.shape());
}

/// Row i of L U is row `sources[i]` of the matrix, whose row i is row `targets[i]` of L U. Both are [..., m, 1].
struct RowOrder {
  Tensor sources;
  Tensor targets;
};

RowOrder row_order(const Tensor& lu, const Tensor& pivots) {
  check_pivoted(lu);
  const std::int64_t m = lu.shape(-2);
  const std::int64_t k = std::min(m, lu.shape(-1));
  const auto lines = [&](std::int64_t length) { return spliced(lu.shape(), lu.ndim() - 2, lu.ndim(), {length}); };
  check(pivots.shape() == lines(k), ErrorKind::shape, "pivots must have shape ", lines(k), " for factors of shape ",
        lu.shape(), ", got ", pivots.shape());
  const Tensor unmoved = stretched(primitive::iota(m - k, DType::int64) + k, lines(m - k));
  const Tensor swaps = convert(concat({row_numbers(pivots, m), unmoved}, -1), DType::float32);
  const Tensors orders = factorized(LapackRoutine::permutation, {as_column(swaps)});
  return {convert(orders[0], DType::int64), convert(orders[1], DType::int64)};
}

Tensor rows_at(const Tensor& x, const Tensor& rows) {
  const Dims batch = common_batch(x, rows);
  const auto in_batch = [&](const Tensor& y) { return stretched(y, spliced(y.shape(), 0, y.ndim() - 2, batch)); };
  return take_along_axis(in_batch(x), in_batch(rows), -2);
}

Pair lu_factor_body(const Tensor& x) {
  check_pivoted(x);
  const Tensors results = factorized(LapackRoutine::lu, {working(x)});
  const Tensor swaps = squeeze(results[1], -1);
  return {convert(results[0], inexact_dtype(x)),
          where(isnan(swaps), primitive::iota(swaps.shape(-1), DType::int64), convert(swaps, DType::int64))};
}

/// The part of an oblong matrix beyond its leading square is L times the rest of U, or the rest of L times U.
Tensors lu_factor_rule(const Pair& gradients, const Pair& outputs, const Tensor& x) {
  if (!gradients[0].defined() || x.size() == 0) return {Tensor()};
  const Tensor lu = is_half(x.dtype()) ? linalg::lu_factor(working(x))[0] : outputs[0];  // that result was rounded
  const Tensor gradient = working(gradients[0]);
  const std::int64_t m = x.shape(-2);
  const std::int64_t n = x.shape(-1);
  const std::int64_t k = std::min(m, n);
  const Tensor leading = first_rows(columns_of(lu, 0, k), k);
  const Tensor l = with_unit_diagonal(tril(leading));
  const Tensor u = triu(leading);
  Tensor by_l = first_rows(columns_of(gradient, 0, k), k);
  Tensor by_u = by_l;
  Tensor by_rest;
  if (n > k) {
    by_rest = substitute(adjoint(l), columns_of(gradient, k, n), false);
    by_l = by_l - matmul(by_rest, adjoint(columns_of(lu, k, n)));
  } else if (m > k) {
    by_rest = adjoint(substitute(u, adjoint(rows_from(gradient, k)), false));
    by_u = by_u - matmul(adjoint(rows_from(lu, k)), by_rest);
  }
  by_u = triu(by_u);
  const Tensor below = tril(matmul(adjoint(l), by_l) - matmul(by_u, adjoint(u)), -1);
  // The last pivot divides only zeros here, and may be 0 itself.
  const Tensor divisor = where(diagonal_mask(k, k) & (primitive::iota(k, DType::int64) == k - 1), 1, u);
  Tensor by_x = substitute(adjoint(l), by_u + adjoint(substitute(divisor, adjoint(below), false)), false);
  if (by_rest.defined()) by_x = concat({by_x, by_rest}, n > k ? -1 : -2);
  return {rows_at(by_x, row_order(lu, outputs[1]).targets)};
}

Triple lu_unpack_body(const Tensor& lu, const Tensor& pivots) {
  const Tensor targets = row_order(lu, pivots).targets;
  const std::int64_t k = pivots.shape(-1);
  const Tensor factors = convert(lu, inexact_dtype(lu));
  return {convert(targets == primitive::iota(lu.shape(-2), DType::int64), factors.dtype()),
          with_unit_diagonal(tril(columns_of(factors, 0, k))), triu(first_rows(factors, k))};
}

Tensor solve_triangular_body(const Tensor& a, const Tensor& b, bool upper, bool left, bool unitriangular) {
  check_square(a);
  const System system(a, b, left);
  const Tensor triangle = unitriangular ? with_unit_diagonal(system.matrix) : system.matrix;
  return system.solution(substitute(left ? triangle : adjoint(triangle), system.columns, upper != left));
}

Tensor cholesky_solve_body(const Tensor& b, const Tensor& factor, bool upper) {
  check_square(factor);
  const System system(factor, b, true);
  const Tensor l = upper ? adjoint(system.matrix) : system.matrix;
  return system.solution(substitute(adjoint(l), substitute(l, system.columns, true), false));
}

Tensor lu_solve_body(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool left, bool is_adjoint) {
  check_square(lu);
  const System system(lu, b, left);
  const RowOrder order = row_order(lu, pivots);
  const Tensor l = with_unit_diagonal(system.matrix);
  const Tensor& u = system.matrix;
  if (left != is_adjoint) {
    return system.solution(substitute(u, substitute(l, rows_at(system.columns, order.sources), true), false));
  }
  return system.solution(
      rows_at(substitute(adjoint(l), substitute(adjoint(u), system.columns, true), false), order.targets));
}

}  // namespace

std::array<Tensor, 2> linalg::lu_factor(const Tensor& x) {
  static const Composite op("lu_factor", lu_factor_body, lu_factor_rule);
  return op(x);
}

std::array<Tensor, 3> linalg::lu_unpack(const Tensor& lu, const Tensor& pivots) {
  static const Composite op("lu_unpack", lu_unpack_body);
  return op(lu, pivots);
}

std::array<Tensor, 3> linalg::lu(const Tensor& x) {
  static const Composite op("lu", [](const Tensor& x) {
    const auto [factors, pivots] = lu_factor(x);
    return lu_unpack(factors, pivots);
  });
  return op(x);
}

Tensor linalg::solve_triangular(const Tensor& x1, const Tensor& x2, bool upper, bool left, bool unitriangular,
                                Out out) {
  static const Composite op("solve_triangular", solve_triangular_body);
  return op(x1, x2, upper, left, unitriangular, out);
}

Tensor linalg::cholesky_solve(const Tensor& b, const Tensor& factor, bool upper, Out out) {
  static const Composite op("cholesky_solve", cholesky_solve_body);
  return op(b, factor, upper, out);
}

Tensor linalg::lu_solve(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool left, bool adjoint, Out out) {
  static const Composite op("lu_solve", lu_solve_body);
  return op(lu, pivots, b, left, adjoint, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  for (const char* name : {"linalg.lu", "linalg.lu_factor"}) sample(name, tall_matrices, factored);
  sample("linalg.lu_unpack", tall_matrices, factored, [](const SampleCall& x) {
    const auto [factors, pivots] = linalg::lu_factor(x[0]);
    return linalg::lu_unpack(factors, pivots)[0];
  });
  sample("linalg.solve_triangular", square_systems, factored, {{"upper", true}}).prepared(regular);
  sample("linalg.cholesky_solve", square_systems, factored,
         [](const SampleCall& x) { return linalg::cholesky_solve(x[1], regular(x[0]), false, x.out); });
  sample("linalg.lu_solve", square_systems, factored, [](const SampleCall& x) {
    const auto [factors, pivots] = linalg::lu_factor(flip(regular(x[0]), -2));
    return linalg::lu_solve(factors, pivots, x[1], true, false, x.out);
  });
});

}  // namespace onefold::sampling
