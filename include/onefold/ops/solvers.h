// Solvers and the matrix exponential
#pragma once

#include <array>

#include "onefold/tensor.h"

// It works on each matrix in the last two axes. It runs LAPACK on the CPU, takes integers and bool as float32, and
// computes half types in float32. It gives NaN for a matrix that holds NaN or infinity.
namespace onefold::linalg {

/// (P, L, U) of x = P @ L @ U, by elimination with partial pivoting. For [m, n] and k = min(m, n), P is an [m, m]
/// permutation, L is [m, k] and lower triangular with a diagonal of ones, and U is [k, n] and upper triangular. A
/// singular matrix has a 0 on the diagonal of U.
std::array<Tensor, 3> /*LU*/ lu(const Tensor& x);
/// (LU, pivots): the factors of `lu` in one matrix, with L below the diagonal. `pivots` is int64 [..., min(m, n)]. Step
/// i swapped rows i and pivots[i], which counts from 0 as in SciPy, and not from 1 as in PyTorch.
std::array<Tensor, 2> /*LUFactor*/ lu_factor(const Tensor& x);
/// (P, L, U) as from `lu`, for the results of `lu_factor`. A pivot that names no row is an error.
std::array<Tensor, 3> /*LU*/ lu_unpack(const Tensor& lu, const Tensor& pivots);

/// (factor, info): `cholesky`, for matrices that may not be positive definite. The int64 `info` is 0 for one that is.
/// For any other the triangle is NaN, and `info` is the order of the first leading minor that is not positive, or the
/// size of the matrix if it holds NaN or infinity.
std::array<Tensor, 2> /*Cholesky*/ cholesky_ex(const Tensor& x, /*keywords*/ bool upper = false);

/// The exponential of a square matrix: the sum of x^k / k!. Its error is relative to the norm of the result, and may
/// grow with the norm of `x`. A result that overflows may hold NaN.
Tensor matrix_exp(const Tensor& x, Out out = {});

// The right side is one vector or a stack of matrices, and the batch axes broadcast.

/// (solution, residuals, rank, singular_values) for any matrix `x1`. The solution is the X that minimises the norm of
/// x1 @ X - x2, or the shortest such X. `residuals` has that norm's square for each column, whatever the rank. The
/// int64 `rank` and the descending singular values are those of `x1`. `rtol` is as in `pinv`, and in the gradient too
/// the singular values that it drops stay dropped.
std::array<Tensor, 4> /*Lstsq*/ lstsq(const Tensor& x1, const Tensor& x2, /*keywords*/ const Tensor& rtol = {});

// The right side is one vector or a stack of matrices, and the batch axes broadcast. As in a division, a 0 on a
// diagonal gives infinities or NaN.

/// X of x1 @ X = x2, or without `left` of X @ x1 = x2. It reads only the `upper` or the lower triangle of the square
/// `x1`, and with `unitriangular` takes its diagonal for ones.
Tensor solve_triangular(const Tensor& x1, const Tensor& x2, /*keywords*/ bool upper, bool left = true,
                        bool unitriangular = false, Out out = {});
/// X of A @ X = b, where `factor` is `cholesky(A, upper=upper)`. It reads only that triangle. The right side comes
/// first, as in PyTorch.
Tensor cholesky_solve(const Tensor& b, const Tensor& factor, /*keywords*/ bool upper = false, Out out = {});
/// X of A @ X = b, or without `left` of X @ A = b, where (lu, pivots) is `lu_factor(A)` and A is square. With
/// `adjoint`, the conjugate transpose of A takes its place. A pivot that names no row is an error.
Tensor lu_solve(const Tensor& lu, const Tensor& pivots, const Tensor& b, /*keywords*/ bool left = true,
                bool adjoint = false, Out out = {});

}  // namespace onefold::linalg
