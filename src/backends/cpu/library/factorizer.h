#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "backends/cpu/library/fortran.h"
#include "core/allocator.h"
#include "graph/lapack.h"

namespace onefold {

template <class Real>
struct Strided {
  Real* first;
  std::int64_t step;
};

/// Solves one problem on one item after another, in memory of its own.
template <class T>
class Factorizer {
 public:
  using Real = fortran::Real<T>;

  explicit Factorizer(const LapackProblem& problem)
      : problem_(problem),
        results_(problem.results()),
        m_(static_cast<int>(problem.rows)),
        n_(static_cast<int>(problem.columns)),
        k_(std::min(m_, n_)),
        width_(problem.solves() ? m_ : n_) {}

  /// Returns LAPACK's `info`. Only the routines that solve read `b`.
  int run(Strided<Real> a, Strided<Real> b, Real* result) {
    next_ = result;
    // A matrix that is broadcast over the batch is factorised once.
    const bool is_new = !problem_.solves() || a.first != loaded_;
    if (is_new) {
      load(a, matrix(), width_);
      is_finite_ = is_finite();
      loaded_ = a.first;
    }
    // On NaN or infinity, LAPACK may hang, print or give numbers that mean nothing.
    if (!is_finite_) {
      std::fill_n(result, problem_.result_length(), std::numeric_limits<Real>::quiet_NaN());
      return 0;
    }
    switch (problem_.routine) {
      case LapackRoutine::solve: solve(a, b, is_new); break;
      case LapackRoutine::solve_lower: solve_triangular(b, "L"); break;
      case LapackRoutine::solve_upper: solve_triangular(b, "U"); break;
      case LapackRoutine::pivots: pivots(a); break;
      case LapackRoutine::cholesky: cholesky(); break;
      case LapackRoutine::qr: qr(); break;
      case LapackRoutine::eigh: eigh(); break;
      case LapackRoutine::eig: eig(); break;
      case LapackRoutine::svd: svd(); break;
    }
    knows_workspace_ = true;
    return info_;
  }

 private:
  using Call = fortran::Routines<T>;
  static constexpr bool is_complex = !std::is_same_v<T, Real>;

  /// At least `count` elements, which stay as they are unless it must grow. OpenBLAS's products with a vector may read
  /// one stride past its end, so there is a column to spare.
  template <class Element>
  Element* reserve(Allocation& memory, std::int64_t count) const {
    const std::size_t bytes = (count + std::max(m_, n_) + 8) * sizeof(Element);
    if (memory.capacity() < bytes) memory = Allocation(bytes);
    return reinterpret_cast<Element*>(memory.data());
  }

  /// Q grows out of it, and may be wider.
  T* matrix() {
    const std::int64_t columns = problem_.routine == LapackRoutine::qr ? results_[0].columns : 0;
    return reserve<T>(matrix_, m_ * std::max<std::int64_t>(width_, columns));
  }

  void load(Strided<Real> from, T* to, std::int64_t columns) const {
    auto* const parts = reinterpret_cast<Real*>(to);
    const std::int64_t length = m_ * columns * (is_complex ? 2 : 1);
    if (from.step == 1) {
      std::copy_n(from.first, length, parts);
    } else {
      for (std::int64_t i = 0; i < length; ++i) parts[i] = from.first[i * from.step];
    }
  }

  /// Of the part that the routine reads.
  bool is_finite() {
    const LapackRoutine routine = problem_.routine;
    const bool lower =
        routine == LapackRoutine::solve_lower || routine == LapackRoutine::cholesky || routine == LapackRoutine::eigh;
    int faults = 0;
    const T* column = matrix();
    for (int j = 0; j < width_; ++j, column += m_) {
      const auto* end = reinterpret_cast<const Real*>(column + (routine == LapackRoutine::solve_upper ? j + 1 : m_));
      for (const auto* x = reinterpret_cast<const Real*>(column + (lower ? j : 0)); x < end; ++x) {
        faults |= std::abs(*x) <= std::numeric_limits<Real>::max() ? 0 : 1;
      }
    }
    return faults == 0;
  }

  /// Appends to the result.
  template <class Element>
  void emit(const Element* elements, std::int64_t count) {
    std::memcpy(next_, elements, count * sizeof(Element));
    next_ += std::is_same_v<Element, Real> ? count : 2 * count;
  }

  /// Runs `call(work, length)`. For the first item, it asks the routine for the length.
  template <class Routine>
  void with_workspace(const Routine& call) {
    if (!knows_workspace_) {
      T wanted = 0;
      call(&wanted, -1);
      // The answer was rounded to `Real`, perhaps downward.
      const double length = std::real(wanted) * (1.0 + std::numeric_limits<Real>::epsilon());
      work_length_ = static_cast<int>(std::clamp<double>(length, work_length_, INT32_MAX));
    }
    call(reserve<T>(work_, work_length_), work_length_);
  }

  /// OpenBLAS's fast LU multiplies by the reciprocal of each pivot, which overflows for a subnormal one. LAPACK's own
  /// does not.
  void lu(Strided<Real> source, int* swaps) {
    Call::getrf(m_, m_, matrix(), m_, swaps, info_);
    if (is_finite()) return;
    load(source, matrix(), m_);
    Call::getrf2(m_, m_, matrix(), m_, swaps, info_);
  }

  void solve(Strided<Real> source, Strided<Real> right_side, bool factorizes) {
    int* const swaps = reserve<int>(integers_, m_);
    if (factorizes) lu(source, swaps);
    if (info_ != 0) return;
    T* const x = reserve<T>(left_, std::int64_t{m_} * n_);
    load(right_side, x, n_);
    Call::getrs("N", m_, n_, matrix(), m_, swaps, x, m_, info_, 1);
    emit(x, std::int64_t{m_} * n_);
  }

  void solve_triangular(Strided<Real> right_side, fortran::Letter triangle) {
    T* const x = reserve<T>(left_, std::int64_t{m_} * n_);
    load(right_side, x, n_);
    Call::trsm("L", triangle, "N", "N", m_, n_, 1, matrix(), m_, x, m_, 1, 1, 1, 1);
    emit(x, std::int64_t{m_} * n_);
  }

  void pivots(Strided<Real> source) {
    T* const a = matrix();
    int* const swaps = reserve<int>(integers_, m_);
    lu(source, swaps);
    info_ = std::min(info_, 0);  // a pivot may be 0
    for (std::int64_t i = 0; i < m_; ++i) {
      const T pivot = swaps[i] == i + 1 ? a[i * m_ + i] : -a[i * m_ + i];
      emit(&pivot, 1);
    }
  }

  void cholesky() {
    Call::potrf("L", m_, matrix(), m_, info_, 1);
    emit(matrix(), std::int64_t{m_} * m_);
  }

  void qr() {
    T* const a = matrix();
    T* const tau = reserve<T>(values_, k_);
    const auto inner = static_cast<int>(results_[0].columns);
    with_workspace([&](T* work, int length) { Call::geqrf(m_, n_, a, m_, tau, work, length, info_); });
    Real* const q = std::exchange(next_, next_ + results_[0].length());
    for (std::int64_t j = 0; j < n_; ++j) emit(a + j * m_, inner);
    with_workspace([&](T* work, int length) { Call::orgqr(m_, inner, k_, a, m_, tau, work, length, info_); });
    next_ = q;
    emit(a, std::int64_t{m_} * inner);
  }

  void eigh() {
    const bool has_vectors = problem_.vectors != Vectors::none;
    const fortran::Letter job = has_vectors ? "V" : "N";
    Real* const values = reserve<Real>(values_, n_);
    const int integers = 3 + 5 * n_;
    int* const iwork = reserve<int>(integers_, integers);
    with_workspace([&](T* work, int length) {
      if constexpr (is_complex) {
        const int reals = has_vectors ? 1 + 5 * n_ + 2 * n_ * n_ : n_;
        Call::syevd(job, "L", n_, matrix(), n_, values, work, length, reserve<Real>(reals_, reals), reals, iwork,
                    integers, info_, 1, 1);
      } else {
        Call::syevd(job, "L", n_, matrix(), n_, values, work, length, iwork, integers, info_, 1, 1);
      }
    });
    emit(values, n_);
    if (has_vectors) emit(matrix(), std::int64_t{n_} * n_);
  }

  void eig() {
    T* const values = reserve<T>(values_, 2 * n_);
    T* const vectors = reserve<T>(right_, std::int64_t{n_} * n_);
    T unused = 0;
    if constexpr (is_complex) {
      with_workspace([&](T* work, int length) {
        Call::geev("N", "V", n_, matrix(), n_, values, &unused, 1, vectors, n_, work, length,
                   reserve<Real>(reals_, 2 * n_), info_, 1, 1);
      });
      emit(values, n_);
      emit(vectors, std::int64_t{n_} * n_);
    } else {
      with_workspace([&](T* work, int length) {
        Call::geev("N", "V", n_, matrix(), n_, values, values + n_, &unused, 1, vectors, n_, work, length, info_, 1, 1);
      });
      if (info_ == 0) emit_as_complex(values, values + n_, vectors);
    }
  }

  /// The vectors of two conjugate eigenvalues lie in their two columns as one's real and imaginary parts.
  void emit_as_complex(const Real* real_parts, const Real* imaginary_parts, const Real* vectors) {
    const auto put = [&](Real real, Real imaginary) {
      *next_++ = real;
      *next_++ = imaginary;
    };
    for (int j = 0; j < n_; ++j) put(real_parts[j], imaginary_parts[j]);
    for (std::int64_t j = 0; j < n_; ++j) {
      const Real* const x = vectors + j * n_;
      if (imaginary_parts[j] == 0 || j + 1 == n_) {
        for (int i = 0; i < n_; ++i) put(x[i], 0);
        continue;
      }
      for (int i = 0; i < n_; ++i) put(x[i], x[n_ + i]);
      for (int i = 0; i < n_; ++i) put(x[i], -x[n_ + i]);
      ++j;
    }
  }

  void svd() {
    const bool has_vectors = problem_.vectors != Vectors::none;
    const fortran::Letter job = !has_vectors ? "N" : problem_.vectors == Vectors::complete ? "A" : "S";
    const std::int64_t u_size = has_vectors ? m_ * results_[1].columns : 0;
    const int vh_rows = has_vectors ? static_cast<int>(results_[2].rows) : 1;
    const std::int64_t k = k_;
    Real* const values = reserve<Real>(values_, k);
    T* const u = reserve<T>(left_, u_size);
    T* const vh = reserve<T>(right_, std::int64_t{vh_rows} * n_);
    int* const iwork = reserve<int>(integers_, 8 * k);
    with_workspace([&](T* work, int length) {
      if constexpr (is_complex) {
        const std::int64_t reals = k * (has_vectors ? std::max(5 * k + 7, 2 * (k + std::max(m_, n_)) + 1) : 7);
        Call::gesdd(job, m_, n_, matrix(), m_, values, u, m_, vh, vh_rows, work, length, reserve<Real>(reals_, reals),
                    iwork, info_, 1);
      } else {
        Call::gesdd(job, m_, n_, matrix(), m_, values, u, m_, vh, vh_rows, work, length, iwork, info_, 1);
      }
    });
    emit(values, k);
    if (!has_vectors) return;
    emit(u, u_size);
    emit(vh, std::int64_t{vh_rows} * n_);
  }

  LapackProblem problem_;
  std::vector<PackedMatrix> results_;
  int m_, n_, k_;
  int width_;  ///< Of the first operand.
  Allocation matrix_, left_, right_, values_, work_, reals_, integers_;
  const Real* loaded_ = nullptr;
  bool is_finite_ = true;
  bool knows_workspace_ = false;
  int work_length_ = 1;
  int info_ = 0;
  Real* next_ = nullptr;
};

}  // namespace onefold
