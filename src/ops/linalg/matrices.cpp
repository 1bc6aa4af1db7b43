#include "ops/linalg/matrices.h"

#include <cmath>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/complex.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/reduction.h"
#include "ops/support/broadcasting.h"
#include "ops/support/shapes.h"

namespace onefold::ops {
namespace {

Dims followed_by(const Dims& batch, const Dims& sizes) { return spliced(batch, batch.size(), batch.size(), sizes); }

/// Each matrix as the one line of reals that `PackedMatrix` describes.
Tensor packed(const Tensor& x) {
  Tensor parts = matrix_transpose(x);
  if (is_complex(x.dtype())) parts = stack({real(parts), imag(parts)}, -1);
  const PackedMatrix form{x.shape(-2), x.shape(-1), is_complex(x.dtype())};
  return primitive::reshape(parts, followed_by(batch_of(x), {form.length()}));
}

Tensor unpacked(const Tensor& lines, std::int64_t start, const PackedMatrix& form) {
  const int axis = lines.ndim() - 1;
  const auto part = [&](std::int64_t first, std::int64_t step) {
    const Tensor elements = narrowed(lines, axis, first, form.rows * form.columns, step);
    return matrix_transpose(
        primitive::reshape(elements, spliced(lines.shape(), axis, axis + 1, {form.columns, form.rows})));
  };
  return form.is_complex ? complex(part(start, 2), part(start + 1, 2)) : part(start, 1);
}

}  // namespace

void check_matrices(const Tensor& x) {
  check(x.ndim() >= 2, ErrorKind::shape, "the matrices must have 2 axes, after any batch axes, got shape ", x.shape());
}

void check_square(const Tensor& x) {
  check_matrices(x);
  check(x.shape(-2) == x.shape(-1), ErrorKind::shape, "the matrices must be square, got shape ", x.shape());
}

Dims batch_of(const Tensor& x) { return sizes_of(x.shape(), 0, x.ndim() - 2); }

Dims common_batch(const Tensor& a, const Tensor& b) {
  const std::optional<Dims> batch = common_shape(batch_of(a), batch_of(b));
  if (!batch) fail(ErrorKind::shape, "the batch axes must broadcast, got shapes ", a.shape(), " and ", b.shape());
  return *batch;
}

DType inexact_dtype(const Tensor& x) { return promoted({x}, Domain::complex_floating); }

double epsilon_of(DType dtype) {
  if (is_half(dtype)) return dtype == DType::float16 ? 0x1p-10 : 0x1p-7;
  return real_dtype(dtype) == DType::float64 ? 0x1p-52 : 0x1p-23;
}

Tensor range_factor(const Tensor& x) {
  Tensor one = convert(1, real_dtype(x.dtype()));
  if (x.size() == 0) return one;
  const int top = one.dtype() == DType::float64 ? 1024 : 128;
  const Tensor largest = max(abs(stop_gradient(x)), {-2, -1}, true);
  return where(largest > std::ldexp(1.0, top - 20), 0x1p-20, where(largest < std::ldexp(1.0, 64 - top), 0x1p64, one));
}

Tensor plus(const Tensor& a, const Tensor& b) { return !a.defined() ? b : b.defined() ? a + b : a; }

Tensor columns_of(const Tensor& x, std::int64_t begin, std::int64_t end) {
  return narrowed(x, x.ndim() - 1, begin, end - begin);
}

Tensor first_rows(const Tensor& x, std::int64_t count) { return narrowed(x, x.ndim() - 2, 0, count); }

Tensor lower_half(const Tensor& x) { return where(diagonal_mask(x.shape(-1), x.shape(-1)), x * 0.5, tril(x)); }

Tensor adjoint(const Tensor& x) { return matrix_transpose(conj(x)); }

Tensor hermitian_part(const Tensor& x) { return (x + adjoint(x)) * 0.5; }

Tensor skew_part(const Tensor& x) { return (x - adjoint(x)) * 0.5; }

Tensor as_row(const Tensor& x) { return expand_dims(x, -2); }

Tensor as_column(const Tensor& x) { return expand_dims(x, -1); }

Tensor per_matrix(const Tensor& x) { return as_column(as_column(x)); }

Tensor gaps(const Tensor& values) { return as_row(values) - as_column(values); }

Tensor diagonal_mask(std::int64_t rows, std::int64_t columns) {
  const DiagonalGrid grid = diagonal_grid(rows, columns, 0);
  return grid.column == grid.diagonal;
}

Tensor diagonal_matrix(const Tensor& x) { return where(diagonal_mask(x.shape(-1), x.shape(-1)), as_row(x), 0); }

Tensor identity_like(const Tensor& x) { return convert(diagonal_mask(x.shape(-2), x.shape(-1)), x.dtype()); }

Tensor only_where(const Tensor& wanted, const Tensor& x) { return where(wanted, x, NAN); }

Tensors factorized(LapackRoutine routine, const Tensors& operands, Vectors vectors) {
  const Tensor& last = operands.back();
  const LapackProblem problem{routine, last.shape(-2), last.shape(-1), is_complex(last.dtype()), vectors};
  const Dims batch = common_batch(operands.front(), last);
  Tensors results;
  if (problem.rows == 0 || problem.columns == 0) {
    // Only a complete basis and a determinant can have elements.
    for (const PackedMatrix& form : problem.results()) {
      const DType dtype = form.is_complex ? complex_dtype(last.dtype()) : real_dtype(last.dtype());
      const Tensor basis = convert(diagonal_mask(form.rows, form.columns), dtype);
      results.push_back(stretched(basis, followed_by(batch, basis.shape())));
    }
    if (routine == LapackRoutine::determinant) results[2] = zeros_like(results[2]);
    return results;
  }
  Tensors lines;
  for (const Tensor& x : operands) {
    const Tensor line = packed(x);
    lines.push_back(stretched(line, followed_by(batch, {line.shape(-1)})));
  }
  const Tensor all = primitive::lapack(lines, static_cast<int>(routine), problem.result_length(), problem.flags());
  std::int64_t start = 0;
  for (const PackedMatrix& form : problem.results()) {
    results.push_back(unpacked(all, start, form));
    start += form.length();
  }
  return results;
}

Tensor refusing(const Tensor& x, const Tensor& fault, Refusal refusal) {
  const Tensor code = convert(fault, DType::float32) * static_cast<int>(refusal);
  return where(factorized(LapackRoutine::check, {code})[0] == 0, x, convert(0, x.dtype()));
}

Tensor substitute(const Tensor& triangle, const Tensor& b, bool lower) {
  static const Composite op(
      "substitute",
      [](const Tensor& triangle, const Tensor& b, bool lower) {
        const LapackRoutine routine = lower ? LapackRoutine::solve_lower : LapackRoutine::solve_upper;
        return factorized(routine, {triangle, convert(b, triangle.dtype())})[0];
      },
      [](const Tensor& gradient, const Tensor& x, const Tensor& triangle, const Tensor&, bool lower) {
        const Tensor by_b = substitute(adjoint(triangle), gradient, !lower);
        const Tensor by_matrix = -matmul(by_b, adjoint(x));
        return Tensors{lower ? tril(by_matrix) : triu(by_matrix), by_b};
      });
  return op(triangle, b, lower);
}

}  // namespace onefold::ops
