#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "onefold/tensor.h"

// These work on each matrix in the last two axes, with LAPACK on the CPU. Integers and bool give float32, and half
// types compute in float32. A matrix that holds NaN or infinity gives NaN. No factorisation leaves the range on the way
// to a result that fits. A gradient is an error if the loss uses a result that has no derivative, such as the vectors
// of a repeated value: docs/linalg.md lists them.
namespace onefold::linalg {

/// X of x1 X = x2, for square x1. x2 is one vector [n] or a stack [..., n, k], and the batch axes broadcast. A singular
/// matrix is an error.
Tensor solve(const Tensor& x1, const Tensor& x2, Out out = {});
/// A singular matrix is an error.
Tensor inv(const Tensor& x, Out out = {});
/// The derivatives of every order are right at singular matrices too.
Tensor det(const Tensor& x, Out out = {});
/// The determinant as {sign, logabsdet}, for when `det` would leave the range. A singular matrix gives 0 and -inf.
std::array<Tensor, 2> slogdet(const Tensor& x);
/// x^n, by repeated squaring. A negative power is that of the inverse. For any other, integers keep their dtype.
Tensor matrix_power(const Tensor& x, std::int64_t n, Out out = {});

/// L of x = L L^H, from the lower triangle of x, or with `upper` U of x = U^H U, from the upper one. A matrix that is
/// not positive definite is an error. The gradient is Hermitian.
Tensor cholesky(const Tensor& x, bool upper = false, Out out = {});
/// {Q, R}. For [m, n] and k = min(m, n), Q is [m, k] in mode "reduced" and [m, m] in mode "complete".
std::array<Tensor, 2> qr(const Tensor& x, std::string_view mode = "reduced");

/// {eigenvalues, eigenvectors} of the Hermitian matrix with the lower triangle of x. The values are real and ascend,
/// and the vectors are columns. The gradient is Hermitian.
std::array<Tensor, 2> eigh(const Tensor& x);
Tensor eigvalsh(const Tensor& x, Out out = {});
/// {eigenvalues, eigenvectors}, both complex and in no particular order. The vectors are columns of norm 1.
std::array<Tensor, 2> eig(const Tensor& x);
Tensor eigvals(const Tensor& x, Out out = {});

/// {U, S, Vh} of x = U diag(S) Vh, with S real and descending. U and Vh are square with `full_matrices`.
std::array<Tensor, 3> svd(const Tensor& x, bool full_matrices = true);
Tensor svdvals(const Tensor& x, Out out = {});

// Singular values up to `rtol` times the largest count as 0. `rtol` broadcasts to the batch axes, and for [m, n] is
// max(m, n) times the epsilon of the dtype unless given. A half type takes float32's, plus sqrt(min(m, n)) / 2 times
// its own. A negative or NaN `rtol` is an error.

/// The Moore-Penrose inverse. In its gradient, the values that are dropped stay dropped.
Tensor pinv(const Tensor& x, const Tensor& rtol = {}, Out out = {});
/// As int64. A matrix that holds NaN or infinity is an error.
Tensor matrix_rank(const Tensor& x, const Tensor& rtol = {}, Out out = {});

/// A number, "fro" or "nuc".
struct MatrixOrder {
  MatrixOrder(double number) : number(number) {}
  MatrixOrder(std::string_view name) : name(name) {}
  template <std::size_t Size>
  MatrixOrder(const char (&name)[Size]) : name(name) {}

  std::optional<double> number;
  std::string_view name;
};

/// "fro" is the 2-norm of the elements, and "nuc" the sum of the singular values. 2 is the largest singular value, and
/// 1 and inf the largest sum of magnitudes in a column and in a row. -2, -1 and -inf are the smallest, which is an
/// error where there is none. Only "nuc", 2 and -2 need LAPACK.
Tensor matrix_norm(const Tensor& x, bool keepdims = false, const MatrixOrder& ord = "fro", Out out = {});

}  // namespace onefold::linalg
