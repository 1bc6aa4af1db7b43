// The operators of factorization.h that rest on the SVD.

#include <cmath>

#include "onefold/ops/factorization.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/norm.h"
#include "onefold/ops/reduction.h"
#include "ops/accumulation.h"
#include "ops/broadcasting.h"
#include "ops/matrices.h"
#include "ops/shapes.h"

namespace onefold {

using namespace ops;

namespace {

double epsilon_of(DType dtype) {
  if (is_half(dtype)) return dtype == DType::float16 ? 0x1p-10 : 0x1p-7;
  return real_dtype(dtype) == DType::float64 ? 0x1p-52 : 0x1p-23;
}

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
  if (!rtol.defined()) return default_tolerance(x);
  check(!is_complex(rtol.dtype()), ErrorKind::dtype, "rtol must be real, got ", rtol.dtype());
  check(broadcasts_to(rtol.shape(), batch_of(x)), ErrorKind::shape, "rtol must broadcast to the batch axes ",
        batch_of(x), ", got shape ", rtol.shape());
  return rtol;
}

/// Which of the singular values `s` of `x` count.
Tensor significant(const Tensor& s, const Tensor& x, const Tensor& rtol) {
  const Tensor largest = narrowed(s, s.ndim() - 1, 0, std::min<std::int64_t>(s.shape(-1), 1));
  return s > largest * as_column(convert(tolerance(x, rtol), s.dtype()));
}

Tensor pinv_body(const Tensor& x, const Tensor& rtol) {
  const auto [u, s, vh] = linalg::svd(working(x), false);
  return convert(matmul(where(as_row(significant(s, x, rtol)), adjoint(vh) / as_row(s), 0), adjoint(u)),
                 inexact_dtype(x));
}

/// Unlike the SVD's, this gradient is finite where singular values repeat or vanish.
Tensors pinv_rule(const Tensor& gradient, const Tensor& output, const Tensor& x, const Tensor& rtol) {
  // The products are small for a tall matrix, so a wide one is turned.
  const auto turned = [&](const Tensor& matrix) { return x.shape(-2) < x.shape(-1) ? adjoint(matrix) : matrix; };
  const Tensor a = turned(working(x));
  const Tensor p = turned(is_half(x.dtype()) ? linalg::pinv(working(x), tolerance(x, rtol)) : output);
  const Tensor g = turned(gradient);
  const Tensor off_range = matmul(adjoint(g), matmul(p, adjoint(p)));
  const Tensor off_rows = matmul(p, adjoint(g));
  const Tensor inner = off_rows - matmul(off_rows, matmul(p, a)) - adjoint(off_rows);
  return {turned(matmul(adjoint(p), inner) + off_range - matmul(a, matmul(p, off_range))), {}};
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
  static const Composite op("pinv", pinv_body, pinv_rule);
  return op(x, rtol, out);
}

Tensor linalg::matrix_rank(const Tensor& x, const Tensor& rtol, Out out) {
  static const Composite op("matrix_rank", [](const Tensor& x, const Tensor& rtol) {
    return sum(significant(svdvals(working(x)), x, rtol), -1);
  });
  return op(x, rtol, out);
}

Tensor linalg::matrix_norm(const Tensor& x, bool keepdims, const MatrixOrder& ord, Out out) {
  static const Composite op(
      "matrix_norm", [](const Tensor& x, bool keepdims, std::optional<double> order, bool nuclear) {
        check_matrices(x);
        const Tensor norm = convert(norm_of(working(x), order, nuclear), real_dtype(inexact_dtype(x)));
        return keepdims ? as_column(as_column(norm)) : norm;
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
