#include "graph/lapack.h"

#include <array>

namespace onefold {
namespace {

constexpr std::array routine_names{"solve",       "solve_lower", "solve_upper",  "determinant", "adjugate",
                                   "check",       "cholesky",    "try_cholesky", "lu",          "permutation",
                                   "exponential", "qr",          "eigh",         "eig",         "svd"};

/// Whether every array that LAPACK needs, its workspace included, has a length that its 32-bit integers hold.
bool fits_library(const LapackProblem& problem) {
  const auto fits = [](const PackedMatrix& x) { return static_cast<double>(x.rows) * x.columns <= INT32_MAX; };
  if (!std::ranges::all_of(problem.operands(), fits) || !std::ranges::all_of(problem.results(), fits)) return false;
  const auto [least, most] = std::minmax(problem.rows, problem.columns);
  const bool divides = problem.routine == LapackRoutine::eigh || problem.routine == LapackRoutine::svd;
  return !divides || problem.vectors == Vectors::none || (4 * least + most + 8) * least <= INT32_MAX;
}

}  // namespace

LapackProblem LapackProblem::of(Attributes attributes) {
  const auto within = [&](int i, std::int64_t low, std::int64_t high) {
    return attributes[i] >= low && attributes[i] <= high;
  };
  check(attributes.size() == 6 && within(0, 0, routine_names.size() - 1) && attributes[2] > 0 && attributes[3] > 0 &&
            within(4, 0, 1) && within(5, 0, 2),
        ErrorKind::value, "the routine and its flags must be known, got ", Dims(attributes));
  const LapackProblem problem{static_cast<LapackRoutine>(attributes[0]), attributes[2], attributes[3],
                              attributes[4] != 0, static_cast<Vectors>(attributes[5])};
  check(fits_library(problem), ErrorKind::shape, "the matrices must fit LAPACK's 32-bit sizes, got ", problem.rows,
        " by ", problem.columns);
  const bool takes_any = problem.solves() || problem.routine == LapackRoutine::qr ||
                         problem.routine == LapackRoutine::svd || problem.routine == LapackRoutine::lu ||
                         (problem.routine == LapackRoutine::permutation && problem.columns == 1);
  check((takes_any || problem.rows == problem.columns) && attributes[1] == problem.result_length(), ErrorKind::shape,
        name_of(problem.routine), " cannot make ", attributes[1], " results of a matrix of ", problem.rows, " by ",
        problem.columns);
  return problem;
}

std::vector<PackedMatrix> LapackProblem::operands() const {
  if (solves()) return {{rows, rows, is_complex}, {rows, columns, is_complex}};
  return {{rows, columns, is_complex}};
}

std::vector<PackedMatrix> LapackProblem::results() const {
  const std::int64_t k = std::min(rows, columns);
  const std::int64_t left = vectors == Vectors::complete ? rows : k;
  const std::int64_t right = vectors == Vectors::complete ? columns : k;
  const PackedMatrix whole{rows, columns, is_complex};
  const PackedMatrix spectrum{k, 1, false};
  switch (routine) {
    case LapackRoutine::solve:
    case LapackRoutine::solve_lower:
    case LapackRoutine::solve_upper:
    case LapackRoutine::adjugate:
    case LapackRoutine::check:
    case LapackRoutine::exponential:
    case LapackRoutine::cholesky: return {whole};
    case LapackRoutine::try_cholesky: return {whole, {1, 1, false}};
    case LapackRoutine::lu: return {whole, spectrum};
    case LapackRoutine::permutation: return {{rows, 1, false}, {rows, 1, false}};
    case LapackRoutine::determinant: return {{1, 1, is_complex}, {1, 1, is_complex}, {1, 1, false}};
    case LapackRoutine::qr:
      if (vectors == Vectors::none) return {{k, 1, is_complex}};
      return {{rows, left, is_complex}, {left, columns, is_complex}};
    case LapackRoutine::eig: return {{k, 1, true}, {k, k, true}};
    case LapackRoutine::eigh:
      if (vectors == Vectors::none) return {spectrum};
      return {spectrum, whole};
    case LapackRoutine::svd:
      if (vectors == Vectors::none) return {spectrum};
      return {spectrum, {rows, left, is_complex}, {right, columns, is_complex}};
  }
  __builtin_unreachable();
}

std::int64_t LapackProblem::result_length() const {
  std::int64_t length = 0;
  for (const PackedMatrix& result : results()) length += result.length();
  return length;
}

std::string_view name_of(LapackRoutine routine) { return routine_names[static_cast<int>(routine)]; }

}  // namespace onefold
