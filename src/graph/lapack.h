#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "onefold/operator.h"

namespace onefold {

/// What the primitive `lapack` computes. Each lists its results, for an operand A of m by n, with k = min(m, n).
enum class LapackRoutine : std::uint8_t {
  solve,        ///< X of A X = B. Here A is m by m, and the second operand B is m by n.
  solve_lower,  ///< Likewise, for the lower triangle of A. It is no error if that is singular.
  solve_upper,
  determinant,   ///< Its value, its sign and the logarithm of its magnitude.
  adjugate,      ///< The determinant times the inverse, or NaN if a pivot is 0.
  check,         ///< A, which is 1 by 1 and must be 0. Any other value is a `Refusal`, and is thrown.
  cholesky,      ///< L, from the lower triangle of A. Its upper triangle is unspecified.
  try_cholesky,  ///< Likewise, and then the order of the first leading minor that is not positive, or 0.
  lu,            ///< L below the diagonal of U, and for each of the first k rows the row that it was swapped with.
  permutation,   ///< For a column A of such swaps: where each row came from, and where each went.
  exponential,   ///< The matrix exponential.
  qr,            ///< Q, and R with an unspecified lower triangle. Without vectors, the weight of each reflector.
  eigh,          ///< The ascending eigenvalues and their vectors, from the lower triangle of A.
  eig,           ///< The eigenvalues and their vectors. Both are complex.
  svd,           ///< The descending singular values, U and Vh.
};

/// Why a matrix has no result. The routine `check` throws these as LAPACK's own faults are thrown: by the call itself
/// on every device, and with the matrix's place in the batch.
enum class Refusal : std::uint8_t {
  no_rank = 1,
  bad_tolerance,
  dependent_columns,
  repeated_eigenvalues,
  repeated_singular_values,
  defective,
};

/// How many orthonormal vectors `qr`, `eigh` and `svd` give.
enum class Vectors : std::uint8_t { none, reduced, complete };

/// The *anchor* of a complex vector is its first element with at least this share of the largest magnitude. It is real
/// in the vectors of `eigh`, and in V of `svd`, or in U if A is wide. LAPACK makes the very first element real, which
/// fixes no phase where that is 0.
constexpr double anchor_share = 0.03;

/// A matrix among an item's operands or packed results: column-major, with the parts of a complex number adjacent.
struct PackedMatrix {
  std::int64_t rows, columns;
  bool is_complex;

  std::int64_t length() const { return rows * columns * (is_complex ? 2 : 1); }
};

/// The meaning of the attributes of `lapack`.
struct LapackProblem {
  LapackRoutine routine;
  std::int64_t rows, columns;
  bool is_complex = false;
  Vectors vectors = Vectors::reduced;

  /// Throws unless they are those of a problem that is not empty.
  static LapackProblem of(Attributes attributes);
  Dims flags() const { return {rows, columns, is_complex ? 1 : 0, static_cast<int>(vectors)}; }

  bool solves() const { return routine <= LapackRoutine::solve_upper; }
  std::vector<PackedMatrix> operands() const;
  std::vector<PackedMatrix> results() const;
  std::int64_t result_length() const;
};

std::string_view name_of(LapackRoutine routine);

}  // namespace onefold
