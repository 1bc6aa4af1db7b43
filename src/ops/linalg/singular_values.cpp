// The operators of factorization.h and solvers.h that rest on the SVD.

#include <cmath>

#include "onefold/ops/factorization.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/norm.h"
#include "onefold/ops/reduction.h"
#include "onefold/ops/solvers.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/pseudo_inverse.h"
#include "ops/linalg/system.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"

namespace onefold {

using namespace ops;

namespace {

double default_tolerance(const Tensor& x) {
  const DType dtype = inexact_dtype(x);
  const auto shorter = static_cast<double>(std::min(x.shape(-2), x.shape(-1)));
  const auto longer = static_cast<double>(std::max(x.shape(-2), x.shape(-1)));
  if (!is_half(dtype)) return longer * epsilon_of(dtype);
  // That would reach 1 at 128 rows of bfloat16. The SVD is in float32, so only the rounding of x is this coarse, and it
  // moves a singular value by at most half an epsilon of the Frobenius norm.
  return longer * epsilon_of(DType::float32) + std::sqrt(shorter) * epsilon_of(dtype) / 2;
}

Tensor tolerance(const Tensor& x, const Tensor& rtol) {
  check_matrices(x);
  if (!rtol.defined()) return default_tolerance(x);
  check(!is_complex(rtol.dtype()), ErrorKind::dtype, "rtol must be real, got ", rtol.dtype());
  check(broadcasts_to(rtol.shape(), batch_of(x)), ErrorKind::shape, "rtol must broadcast to the batch axes ",
        batch_of(x), ", got shape ", rtol.shape());
  const Tensor shares = per_matrix(stretched(convert(rtol, real_dtype(working(x).dtype())), batch_of(x)));
  return squeeze(refusing(shares, ~(shares >= 0), Refusal::bad_tolerance), {-2, -1});
}

Tensor pinv_body(const Tensor& x, const Tensor& rtol) {
  const Tensor share = tolerance(x, rtol);
  const Tensor factor = range_factor(working(x));
  return convert(pseudo_inverse(working(x) * factor, share) * factor, inexact_dtype(x));
}

Tensor rank_body(const Tensor& x, const Tensor& rtol) {
  const Tensor share = tolerance(x, rtol);
  const Tensor s = linalg::svdvals(working(x) * range_factor(working(x)));
  const Tensor counts = refusing(as_row(significant(s, share)), per_matrix(any(isnan(s), -1)), Refusal::no_rank);
  return sum(counts, {-2, -1});
}

std::array<Tensor, 4> lstsq_body(const Tensor& x1, const Tensor& x2, const Tensor& rtol) {
  const System system(x1, x2, true);
  const Tensor share = tolerance(x1, rtol);
  const Tensor factor = range_factor(system.matrix);
  const Tensor a = system.matrix * factor;
  const Tensor inverse = pseudo_inverse(a, share);
  // A product with the inverse alone leaves a residual as large as the condition number. The correction is 0 in exact
  // arithmetic, for any matrix, so the derivatives stay.
  const Tensor first = matmul(inverse, system.columns);
  const Tensor x = first + matmul(inverse, system.columns - matmul(a, first));
  const Tensor squares = sum(squared_magnitude(system.columns - matmul(a, x)), -2);
  // This is the factorisation that the inverse came from.
  const Tensor s = linalg::svd(a.shape(-2) < a.shape(-1) ? adjoint(a) : a, false)[1];
  const DType real = real_dtype(system.dtype);
  return {system.solution(x * factor), convert(x2.ndim() == 1 ? squeeze(squares, -1) : squares, real),
          sum(significant(s, share), -1), convert(squeeze(as_row(s) / factor, -2), real)};
}

/// The largest of magnitudes along the last axis, which is 0 for none, or the smallest.
Tensor extreme(const Tensor& sizes, double order) {
  if (order < 0) return min(sizes, -1);
  return sizes.shape(-1) == 0 ? sum(sizes, -1) : max(sizes, -1);
}

Tensor norm_of(const Tensor& x, std::optional<double> order, bool nuclear) {
  if (nuclear) return sum(linalg::svdvals(x), -1);
  if (!order) return linalg::vector_norm(x, {-2, -1});
  if (std::abs(*order) == 2) return extreme(linalg::svdvals(x), *order);
  return extreme(sum(abs(x), std::isinf(*order) ? -1 : -2), *order);
}

}  // namespace

Tensor linalg::pinv(const Tensor& x, const Tensor& rtol, Out out) {
  static const Composite op("pinv", pinv_body);
  return op(x, rtol, out);
}

Tensor linalg::matrix_rank(const Tensor& x, const Tensor& rtol, Out out) {
  static const Composite op("matrix_rank", rank_body);
  return op(x, rtol, out);
}

std::array<Tensor, 4> linalg::lstsq(const Tensor& x1, const Tensor& x2, const Tensor& rtol) {
  static const Composite op("lstsq", lstsq_body);
  return op(x1, x2, rtol);
}

Tensor linalg::matrix_norm(const Tensor& x, bool keepdims, const MatrixOrder& ord, Out out) {
  static const Composite op(
      "matrix_norm", [](const Tensor& x, bool keepdims, std::optional<double> order, bool nuclear) {
        check_matrices(x);
        const Tensor norm = convert(norm_of(working(x), order, nuclear), real_dtype(inexact_dtype(x)));
        return keepdims ? per_matrix(norm) : norm;
      });
  const double size = std::abs(ord.number.value_or(0));
  if (size != 1 && size != 2 && !std::isinf(size) && ord.name != "fro" && ord.name != "nuc") {
    blaming("matrix_norm", [&] {
      fail(ErrorKind::value, "ord must be 'fro', 'nuc', or 1, 2 or inf with either sign, got ",
           ord.number ? text(*ord.number) : text('\'', ord.name, '\''));
    });
  }
  return op(x, keepdims, ord.number, ord.name == "nuc", out);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands tall_systems(const Dims& s) { return {matrices(s, 4, 3), matrices(s, 4, 2)}; }

static const StatedSamples stated([](Sampler& sample) {
  sample("linalg.pinv", tall_matrices, factored).prepared(regular);
  sample("linalg.lstsq", tall_systems, factored).prepared(regular);
  sample("linalg.matrix_rank", tall_matrices, exact, {{"rtol", 0.3}});
  sample("linalg.matrix_norm:fro", {small}, norm);
  sample("linalg.matrix_norm:2", tall_matrices, factored, {{"keepdims", true}, {"ord", 2.0}}).prepared(regular);
});

}  // namespace onefold::sampling
