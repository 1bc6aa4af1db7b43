#pragma once

#include <memory>

#include "backends/cpu/fourier/kernels.h"
#include "graph/fourier.h"

namespace onefold::fourier {

/// The tables for one kind, length and sign, and the work on some lines. Several threads may run it at once.
class Transform {
 public:
  virtual ~Transform() = default;

  virtual std::int64_t scratch_bytes() const = 0;
  /// The lines have the terms that `FourierProblem` says, and do not overlap.
  virtual void run(const Lines& from, const Lines& to, double scale, std::byte* scratch, int threads) const = 0;
};

/// Takes a line in each lane, on one thread.
std::unique_ptr<Transform> side_by_side(const Kernels& kernels, const FourierProblem& problem);

/// Takes one line, as a matrix with this many rows. Its `complex_length` is at least 64, and a real one is even.
std::unique_ptr<Transform> in_four_steps(const Kernels& kernels, const FourierProblem& problem, std::int64_t rows);

/// Takes a few lines, and runs `of_line` on a dense copy of each. It suits long columns.
std::unique_ptr<Transform> on_dense_copies(const Kernels& kernels, std::unique_ptr<Transform> of_line);

/// An even number of reals is transformed as half as many complex numbers.
inline bool pairs_up(const FourierProblem& problem) {
  return problem.kind != FourierKind::complex && problem.length % 2 == 0;
}

inline std::int64_t complex_length(const FourierProblem& problem) {
  return pairs_up(problem) ? problem.length / 2 : problem.length;
}

inline Lines paired(const Lines& reals) {
  const auto [data, line_stride, stride] = reals.real;
  return {{data, line_stride, 2 * stride}, {data + stride, line_stride, 2 * stride}, reals.count, reals.length / 2};
}

/// The factor of `Kernels::untangle` for term k is exp(2 pi i turns / (4 length)), where this gives the turns.
inline std::int64_t untangling_turns(const FourierProblem& problem, std::int64_t k) {
  return 4 * problem.sign * k + (problem.kind == FourierKind::to_real ? problem.length : -problem.length);
}

}  // namespace onefold::fourier
