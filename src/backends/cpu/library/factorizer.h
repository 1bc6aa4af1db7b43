#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <vector>

#include "backends/cpu/library/eliminator.h"
#include "backends/cpu/library/exponential.h"
#include "backends/cpu/library/fortran.h"
#include "backends/cpu/library/magnitudes.h"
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
      largest_ = largest_read();
      loaded_ = a.first;
    }
    // On NaN or infinity, LAPACK may hang, print or give numbers that mean nothing.
    if (!std::isfinite(largest_)) {
      emit_nan();
      return 0;
    }
    if constexpr (std::is_same_v<Real, float>) {
      // LAPACK would scale such a matrix so far that its small elements vanish.
      const bool is_extreme = largest_ > 0x1p39F || (largest_ > 0 && largest_ < 0x1p-39F);
      if (is_extreme && problem_.routine >= LapackRoutine::eigh) return run_in_double(result);
    }
    switch (problem_.routine) {
      case LapackRoutine::solve: solve(b, is_new); break;
      case LapackRoutine::solve_lower: solve_triangular(b, "L"); break;
      case LapackRoutine::solve_upper: solve_triangular(b, "U"); break;
      case LapackRoutine::determinant: determinant(); break;
      case LapackRoutine::adjugate: adjugate(); break;
      case LapackRoutine::check: emit(matrix(), 1); return static_cast<int>(std::fmin(largest_, 255));
      case LapackRoutine::cholesky: cholesky(); break;
      case LapackRoutine::try_cholesky:
        cholesky();
        *next_ = static_cast<Real>(std::exchange(info_, 0));
        break;
      case LapackRoutine::lu: lu(); break;
      case LapackRoutine::permutation: permutation(); break;
      case LapackRoutine::exponential: exponential(); break;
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

  int run_in_double(Real* result) {
    const auto* parts = reinterpret_cast<const Real*>(matrix());
    std::vector<double> operand(parts, parts + problem_.operands()[0].length());
    std::vector<double> results(problem_.result_length());
    Factorizer<std::conditional_t<is_complex, fortran::Complex128, double>> wider(problem_);
    const int info = wider.run({operand.data(), 1}, {}, results.data());
    std::ranges::transform(results, result, [](double x) { return static_cast<Real>(x); });
    return info;
  }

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

  /// The `largest_part` of what the routine reads.
  Real largest_read() {
    const LapackRoutine routine = problem_.routine;
    const bool lower = routine == LapackRoutine::solve_lower || routine == LapackRoutine::cholesky ||
                       routine == LapackRoutine::try_cholesky || routine == LapackRoutine::eigh;
    if (!lower && routine != LapackRoutine::solve_upper) return largest_part(matrix(), std::int64_t{m_} * width_);
    Real largest = 0;
    const T* column = matrix();
    for (int j = 0; j < width_ && std::isfinite(largest); ++j, column += m_) {
      const Real size = lower ? largest_part(column + j, m_ - j) : largest_part(column, j + 1);
      if (!(size <= largest)) largest = size;
    }
    return largest;
  }

  /// Scales the matrix away from the ends of the range, and returns what undoes that in its spectrum.
  Real rescale() {
    const Real factor = rescaling(largest_);
    scale(matrix(), std::int64_t{m_} * n_, factor);
    return 1 / factor;
  }

  void emit_nan() { std::fill_n(next_, problem_.result_length(), std::numeric_limits<Real>::quiet_NaN()); }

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

  T* lu_factors() { return reserve<T>(work_, std::int64_t{m_} * width_); }
  int* swaps() { return reserve<int>(integers_, m_); }

  void eliminate() { eliminator_.factorize(matrix(), m_, width_, lu_factors(), swaps()); }

  void lu() {
    eliminate();
    eliminator_.write_factors();
    emit(lu_factors(), std::int64_t{m_} * n_);
    std::transform(swaps(), swaps() + k_, next_, [](int row) { return static_cast<Real>(row - 1); });
  }

  void permutation() {
    const T* const rows = matrix();
    int* const sources = reserve<int>(integers_, m_);
    std::iota(sources, sources + m_, 0);
    for (int i = 0; i < m_; ++i) {
      std::swap(sources[i], sources[static_cast<int>(std::clamp<double>(std::real(rows[i]), 0, m_ - 1))]);
    }
    for (int i = 0; i < m_; ++i) {
      next_[i] = static_cast<Real>(sources[i]);
      next_[m_ + sources[i]] = static_cast<Real>(i);
    }
  }

  void exponential() {
    const std::int64_t size = std::int64_t{m_} * m_;
    Exponential<T> series(m_, reserve<T>(work_, Exponential<T>::matrix_count * size), reserve<Real>(reals_, m_));
    emit(series.of(matrix()), size);
  }

  void solve(Strided<Real> right_side, bool factorizes) {
    if (factorizes) eliminate();
    info_ = eliminator_.zero_pivot();
    if (info_ != 0) return;
    const std::int64_t size = std::int64_t{m_} * n_;
    T* const b = reserve<T>(right_, size);
    T* const x = reserve<T>(left_, size);
    load(right_side, b, n_);
    eliminator_.solve(b, x, n_);
    emit(x, size);
  }

  void solve_triangular(Strided<Real> right_side, fortran::Letter triangle) {
    T* const x = reserve<T>(left_, std::int64_t{m_} * n_);
    load(right_side, x, n_);
    Call::trsm("L", triangle, "N", "N", m_, n_, 1, matrix(), m_, x, m_, 1, 1, 1, 1);
    emit(x, std::int64_t{m_} * n_);
  }

  void determinant() {
    eliminate();
    const auto product = eliminator_.determinant();
    const std::array value_and_sign{static_cast<T>(product.value()), static_cast<T>(product.sign())};
    emit(value_and_sign.data(), 2);
    *next_ = static_cast<Real>(product.log_magnitude());
  }

  void adjugate() {
    eliminate();
    if (eliminator_.zero_pivot() != 0) return emit_nan();
    const std::int64_t size = std::int64_t{m_} * m_;
    T* const identity = reserve<T>(right_, size);
    T* const x = reserve<T>(left_, size);
    std::fill_n(identity, size, T(0));
    for (std::int64_t i = 0; i < m_; ++i) identity[i * m_ + i] = 1;
    eliminator_.solve(identity, x, m_, eliminator_.determinant().value());
    emit(x, size);
  }

  void cholesky() {
    T* const a = matrix();
    Real* const factors = reserve<Real>(reals_, m_);
    for (std::int64_t i = 0; i < m_; ++i) {
      factors[i] = std::sqrt(rescaling(std::real(a[i * m_ + i])));
      scale(a + i, i + 1, factors[i], m_);
      scale(a + i * m_ + i, m_ - i, factors[i]);
    }
    Call::potrf("L", m_, a, m_, info_, 1);
    for (std::int64_t i = 0; i < m_ && info_ == 0; ++i) {
      // Only an indefinite matrix overflows, and OpenBLAS takes a pivot of NaN for positive.
      if (!std::isfinite(std::real(a[i * m_ + i]))) info_ = static_cast<int>(i + 1);
      scale(a + i, i + 1, 1 / factors[i], m_);
    }
    emit(a, std::int64_t{m_} * m_);
  }

  void qr() {
    T* const a = matrix();
    T* const tau = reserve<T>(values_, k_);
    Real* const factors = reserve<Real>(reals_, n_);
    for (std::int64_t j = 0; j < n_; ++j) {
      factors[j] = rescaling(largest_part(a + j * m_, m_));
      scale(a + j * m_, m_, factors[j]);
    }
    with_workspace([&](T* work, int length) { Call::geqrf(m_, n_, a, m_, tau, work, length, info_); });
    if (problem_.vectors == Vectors::none) return emit(tau, k_);
    const auto inner = static_cast<int>(results_[0].columns);
    Real* const q = std::exchange(next_, next_ + results_[0].length());
    for (std::int64_t j = 0; j < n_; ++j) {
      scale(a + j * m_, std::min<std::int64_t>(j + 1, m_), 1 / factors[j]);
      emit(a + j * m_, inner);
    }
    with_workspace([&](T* work, int length) { Call::orgqr(m_, inner, k_, a, m_, tau, work, length, info_); });
    next_ = q;
    emit(a, std::int64_t{m_} * inner);
  }

  /// Turns a complex unit vector until its anchor is real, and returns the factor that did so.
  static T anchor(T* vector, std::int64_t length, std::int64_t step) {
    Real largest = 0;
    for (std::int64_t i = 0; i < length; ++i) largest = std::max(largest, std::norm(vector[i * step]));
    T* element = vector;
    while (std::norm(*element) < largest * (anchor_share * anchor_share)) element += step;
    if (element->imag() == 0) return 1;
    const Real turned = std::copysign(std::abs(*element), element->real());
    const T factor = std::conj(*element) / turned;
    scale(vector, length, factor, step);
    *element = turned;
    return factor;
  }

  void eigh() {
    const bool has_vectors = problem_.vectors != Vectors::none;
    const fortran::Letter job = has_vectors ? "V" : "N";
    Real* const values = reserve<Real>(values_, n_);
    const Real unit = rescale();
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
    scale(values, n_, unit);
    emit(values, n_);
    if (!has_vectors) return;
    if constexpr (is_complex) {
      for (std::int64_t j = 0; j < n_; ++j) anchor(matrix() + j * n_, n_, 1);
    }
    emit(matrix(), std::int64_t{n_} * n_);
  }

  void eig() {
    T* const values = reserve<T>(values_, 2 * n_);
    T* const vectors = reserve<T>(right_, std::int64_t{n_} * n_);
    const Real unit = rescale();
    T unused = 0;
    if constexpr (is_complex) {
      with_workspace([&](T* work, int length) {
        Call::geev("N", "V", n_, matrix(), n_, values, &unused, 1, vectors, n_, work, length,
                   reserve<Real>(reals_, 2 * n_), info_, 1, 1);
      });
      scale(values, n_, unit);
      emit(values, n_);
      emit(vectors, std::int64_t{n_} * n_);
    } else {
      with_workspace([&](T* work, int length) {
        Call::geev("N", "V", n_, matrix(), n_, values, values + n_, &unused, 1, vectors, n_, work, length, info_, 1, 1);
      });
      if (info_ == 0) emit_as_complex(values, values + n_, unit, vectors);
    }
  }

  /// The vectors of two conjugate eigenvalues lie in their two columns as one's real and imaginary parts.
  void emit_as_complex(const Real* real_parts, const Real* imaginary_parts, Real unit, const Real* vectors) {
    const auto put = [&](Real real, Real imaginary) {
      *next_++ = real;
      *next_++ = imaginary;
    };
    for (int j = 0; j < n_; ++j) put(real_parts[j] * unit, imaginary_parts[j] * unit);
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
    const Real unit = rescale();
    with_workspace([&](T* work, int length) {
      if constexpr (is_complex) {
        const std::int64_t reals = k * (has_vectors ? std::max(5 * k + 7, 2 * (k + std::max(m_, n_)) + 1) : 7);
        Call::gesdd(job, m_, n_, matrix(), m_, values, u, m_, vh, vh_rows, work, length, reserve<Real>(reals_, reals),
                    iwork, info_, 1);
      } else {
        Call::gesdd(job, m_, n_, matrix(), m_, values, u, m_, vh, vh_rows, work, length, iwork, info_, 1);
      }
    });
    scale(values, k, unit);
    emit(values, k);
    if (!has_vectors) return;
    if constexpr (is_complex) {
      for (std::int64_t j = 0; j < k; ++j) {
        if (m_ < n_) {
          scale(vh + j, n_, std::conj(anchor(u + j * m_, m_, 1)), vh_rows);
        } else {
          scale(u + j * m_, m_, std::conj(anchor(vh + j, n_, vh_rows)));
        }
      }
    }
    emit(u, u_size);
    emit(vh, std::int64_t{vh_rows} * n_);
  }

  LapackProblem problem_;
  std::vector<PackedMatrix> results_;
  int m_, n_, k_;
  int width_;  ///< Of the first operand.
  Allocation matrix_, left_, right_, values_, work_, reals_, integers_;
  const Real* loaded_ = nullptr;
  Real largest_ = 0;
  Eliminator<T> eliminator_;
  bool knows_workspace_ = false;
  int work_length_ = 1;
  int info_ = 0;
  Real* next_ = nullptr;
};

}  // namespace onefold
