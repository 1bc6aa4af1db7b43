#pragma once

#include <cstdint>

#include "graph/lapack.h"
#include "onefold/tensor.h"

// What the operators on stacks of matrices share.
namespace onefold::ops {

/// Throws unless `x` has at least two axes.
void check_matrices(const Tensor& x);
/// Throws unless the last two axes of `x` have one size.
void check_square(const Tensor& x);
/// The sizes before the last two.
Dims batch_of(const Tensor& x);
/// What those of two stacks broadcast to, or an error.
Dims common_batch(const Tensor& a, const Tensor& b);

/// The dtype of a factorisation of `x`: its own, or float32 for integers and bool.
DType inexact_dtype(const Tensor& x);

/// The gap between 1 and the next value of `dtype`, or of its parts.
double epsilon_of(DType dtype);
/// For each matrix, a power of two that keeps its norm and the reciprocals of its singular values in range. It is 1
/// except at the ends of the range.
Tensor range_factor(const Tensor& x);

/// The sum, where an undefined tensor is 0.
Tensor plus(const Tensor& a, const Tensor& b);
Tensor columns_of(const Tensor& x, std::int64_t begin, std::int64_t end);
Tensor first_rows(const Tensor& x, std::int64_t count);
/// The lower triangle, with its diagonal halved.
Tensor lower_half(const Tensor& x);
/// The conjugate transpose.
Tensor adjoint(const Tensor& x);
/// Half the sum of `x` and its adjoint, and half their difference.
Tensor hermitian_part(const Tensor& x);
Tensor skew_part(const Tensor& x);

/// [..., n] as [..., 1, n], which scales columns, and as [..., n, 1], which scales rows.
Tensor as_row(const Tensor& x);
Tensor as_column(const Tensor& x);
/// [...] as [..., 1, 1].
Tensor per_matrix(const Tensor& x);
/// values[j] - values[i], at [i, j].
Tensor gaps(const Tensor& values);
/// The bool identity matrix.
Tensor diagonal_mask(std::int64_t rows, std::int64_t columns);
/// [..., n] as the diagonal of [..., n, n].
Tensor diagonal_matrix(const Tensor& x);
Tensor identity_like(const Tensor& x);

/// NaN elsewhere. LAPACK is not called for a matrix of NaN, so this takes matrices out of a batch.
Tensor only_where(const Tensor& wanted, const Tensor& x);
/// The results of the routine, as stacks of matrices. The operands are of one dtype that is not a half type, and their
/// batch axes broadcast. Nothing here has a derivative.
Tensors factorized(LapackRoutine routine, const Tensors& operands, Vectors vectors = Vectors::reduced);

/// The matrices `x`, or an error if `fault`, which is [..., 1, 1], is true for one.
Tensor refusing(const Tensor& x, const Tensor& fault, Refusal refusal);

/// X of `triangle` X = b, where only the lower or upper triangle is read. A singular one gives infinities or NaN.
Tensor substitute(const Tensor& triangle, const Tensor& b, bool lower);

}  // namespace onefold::ops
