// Factorisations
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "onefold/tensor.h"

// It works on each matrix in the last two axes. A factorisation runs LAPACK on the CPU, takes integers and bool as
// float32, and computes half types in float32. It gives NaN for a matrix that holds NaN or infinity, unless that is
// said to be an error. Nothing leaves the range on the way to a result that fits.
namespace onefold::linalg {

/// X of x1 @ X = x2, for a square `x1`. `x2` is one vector [n] or a stack [..., n, k], and the batch axes broadcast. A
/// singular matrix is an error.
Tensor solve(const Tensor& x1, const Tensor& x2, Out out = {});
/// The inverse of a square matrix. A singular one is an error.
Tensor inv(const Tensor& x, Out out = {});
/// The determinant of a square matrix. Its derivatives of every order are right at singular ones too.
Tensor det(const Tensor& x, Out out = {});
/// (sign, logabsdet): the determinant as sign * exp(logabsdet), for when `det` would leave the range. A singular matrix
/// gives 0 and -inf, and a gradient of NaN.
std::array<Tensor, 2> /*Slogdet*/ slogdet(const Tensor& x);
/// A square matrix to the power `n`, by repeated squaring. A negative power is that of the inverse. For any other,
/// integers keep their dtype.
Tensor matrix_power(const Tensor& x, std::int64_t n, Out out = {});

/// L of x = L @ L^H, from the lower triangle of x, or with `upper` U of x = U^H @ U, from the upper one. A matrix that
/// is not positive definite is an error. The gradient is Hermitian.
Tensor cholesky(const Tensor& x, /*keywords*/ bool upper = false, Out out = {});
/// (Q, R) of x = Q @ R, where Q has orthonormal columns and R is upper triangular, with a real diagonal of either sign.
/// For [m, n] and k = min(m, n), Q is [m, k] in mode "reduced" and [m, m] in mode "complete". The gradient is an error
/// if the loss uses a column of Q or R from the first dependent column of `x` on.
std::array<Tensor, 2> /*QR*/ qr(const Tensor& x, /*keywords*/ std::string_view mode = "reduced");

/// (eigenvalues, eigenvectors) of the Hermitian matrix with the lower triangle of `x`. The values are real and ascend,
/// and the vectors are orthonormal columns. The gradient is Hermitian. It is an error if the loss uses the vectors of a
/// repeated eigenvalue.
std::array<Tensor, 2> /*Eigh*/ eigh(const Tensor& x);
/// The real, ascending eigenvalues of the Hermitian matrix with the lower triangle of `x`.
Tensor eigvalsh(const Tensor& x, Out out = {});
/// (eigenvalues, eigenvectors) of a square matrix, both complex and in no particular order. The vectors are columns of
/// norm 1, whose largest elements are real. The gradient is an error if the loss uses the vectors of a repeated
/// eigenvalue, or if the vectors are no basis.
std::array<Tensor, 2> /*Eig*/ eig(const Tensor& x);
/// The complex eigenvalues of a square matrix, in the order that `eig` gives.
Tensor eigvals(const Tensor& x, Out out = {});

/// (U, S, Vh) of x = U @ diag(S) @ Vh, with S real and descending. For [m, n] and k = min(m, n), U is [m, k] and Vh is
/// [k, n], or both are square with `full_matrices`. The gradient is an error if the loss uses a vector that has no
/// derivative, such as one of a repeated singular value.
std::array<Tensor, 3> /*SVD*/ svd(const Tensor& x, /*keywords*/ bool full_matrices = true);
/// The real, descending singular values.
Tensor svdvals(const Tensor& x, Out out = {});

/// A number, "fro" or "nuc".
struct MatrixOrder {
  MatrixOrder(double number) : number(number) {}
  MatrixOrder(std::string_view name) : name(name) {}
  template <std::size_t Size>
  MatrixOrder(const char (&name)[Size]) : name(name) {}

  std::optional<double> number;
  std::string_view name;
};

/// A norm of the matrix. "fro" is the 2-norm of the elements, and "nuc" the sum of the singular values. 2 is the
/// largest singular value, and 1 and inf the largest sum of magnitudes in a column and in a row. -2, -1 and -inf are
/// the smallest, which is an error where there is none. Only "nuc", 2 and -2 need LAPACK.
Tensor matrix_norm(const Tensor& x, /*keywords*/ bool keepdims = false, const MatrixOrder& ord = "fro", Out out = {});

// Singular values up to `rtol` times the largest count as 0. `rtol` broadcasts to the batch axes, and for [m, n] is
// max(m, n) times the epsilon of the dtype unless given. A half type takes float32's, plus sqrt(min(m, n)) / 2 times
// its own. A negative or NaN `rtol` is an error.

/// The Moore-Penrose inverse. In its gradient, the values that are dropped stay dropped.
Tensor pinv(const Tensor& x, /*keywords*/ const Tensor& rtol = {}, Out out = {});
/// How many singular values are not 0, as int64. A matrix that holds NaN or infinity is an error.
Tensor matrix_rank(const Tensor& x, /*keywords*/ const Tensor& rtol = {}, Out out = {});

}  // namespace onefold::linalg
