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
  pivots,    ///< Those of LU, each negated if it swapped rows. Their product is the determinant.
  cholesky,  ///< L, from the lower triangle of A. Its upper triangle is unspecified.
  qr,        ///< Q, and R with an unspecified lower triangle.
  eigh,      ///< The ascending eigenvalues and their vectors, from the lower triangle of A.
  eig,       ///< The eigenvalues and their vectors. Both are complex.
  svd,       ///< The descending singular values, U and Vh.
};

/// How many orthonormal vectors `qr`, `eigh` and `svd` give.
enum class Vectors : std::uint8_t { none, reduced, complete };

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
