// The routines of LAPACK that Onefold calls. OpenBLAS exports them, but Debian's has no header for most.
#pragma once

#include <complex>
#include <cstddef>

namespace onefold::fortran {

using Int = const int&;
using Letter = const char*;
using Length = std::size_t;  ///< Of each `Letter`, after the other arguments.
using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;

template <class T>
using Real = decltype(std::real(T()));

template <class T>
using Getrf = void(Int m, Int n, T* a, Int lda, int* swaps, int& info);
template <class T>
using Getrs = void(Letter transpose, Int n, Int columns, const T* a, Int lda, const int* swaps, T* b, Int ldb,
                   int& info, Length);
template <class T>
using Trsm = void(Letter side, Letter triangle, Letter transpose, Letter unit, Int m, Int n, const T& alpha, const T* a,
                  Int lda, T* b, Int ldb, Length, Length, Length, Length);
template <class T>
using Gemm = void(Letter transpose_a, Letter transpose_b, Int m, Int n, Int k, const T& alpha, const T* a, Int lda,
                  const T* b, Int ldb, const T& beta, T* c, Int ldc, Length, Length);
template <class T>
using Potrf = void(Letter triangle, Int n, T* a, Int lda, int& info, Length);
template <class T>
using Geqrf = void(Int m, Int n, T* a, Int lda, T* tau, T* work, Int lwork, int& info);
template <class T>
using Orgqr = void(Int m, Int n, Int k, T* a, Int lda, const T* tau, T* work, Int lwork, int& info);

// The complex forms of these take a real workspace as well.
template <class T, class... RealWork>
using Syevd = void(Letter job, Letter triangle, Int n, T* a, Int lda, Real<T>* values, T* work, Int lwork, RealWork...,
                   int* iwork, Int liwork, int& info, Length, Length);
template <class T, class... RealWork>
using Gesdd = void(Letter job, Int m, Int n, T* a, Int lda, Real<T>* values, T* u, Int ldu, T* vh, Int ldvh, T* work,
                   Int lwork, RealWork..., int* iwork, int& info, Length);
template <class T>
using RealGeev = void(Letter left, Letter right, Int n, T* a, Int lda, T* real_parts, T* imaginary_parts, T* vl,
                      Int ldvl, T* vr, Int ldvr, T* work, Int lwork, int& info, Length, Length);
template <class T>
using ComplexGeev = void(Letter left, Letter right, Int n, T* a, Int lda, T* values, T* vl, Int ldvl, T* vr, Int ldvr,
                         T* work, Int lwork, Real<T>* rwork, int& info, Length, Length);

/// The routines for one type of element, under the names of the real ones.
template <class T>
struct Routines;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ONEFOLD_ROUTINES(T, prefix, orthogonal, symmetric) \
  extern "C" Getrf<T> prefix##getrf_;                      \
  extern "C" Getrs<T> prefix##getrs_;                      \
  extern "C" Trsm<T> prefix##trsm_;                        \
  extern "C" Gemm<T> prefix##gemm_;                        \
  extern "C" Potrf<T> prefix##potrf_;                      \
  extern "C" Geqrf<T> prefix##geqrf_;                      \
  extern "C" Orgqr<T> prefix##orthogonal##_;               \
  template <>                                              \
  struct Routines<T> {                                     \
    static constexpr auto getrf = prefix##getrf_;          \
    static constexpr auto getrs = prefix##getrs_;          \
    static constexpr auto trsm = prefix##trsm_;            \
    static constexpr auto gemm = prefix##gemm_;            \
    static constexpr auto potrf = prefix##potrf_;          \
    static constexpr auto geqrf = prefix##geqrf_;          \
    static constexpr auto orgqr = prefix##orthogonal##_;   \
    static constexpr auto syevd = prefix##symmetric##_;    \
    static constexpr auto gesdd = prefix##gesdd_;          \
    static constexpr auto geev = prefix##geev_;            \
  }
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {
Syevd<float> ssyevd_;
Syevd<double> dsyevd_;
Syevd<Complex64, float*, Int> cheevd_;
Syevd<Complex128, double*, Int> zheevd_;
Gesdd<float> sgesdd_;
Gesdd<double> dgesdd_;
Gesdd<Complex64, float*> cgesdd_;
Gesdd<Complex128, double*> zgesdd_;
RealGeev<float> sgeev_;
RealGeev<double> dgeev_;
ComplexGeev<Complex64> cgeev_;
ComplexGeev<Complex128> zgeev_;
}

ONEFOLD_ROUTINES(float, s, orgqr, syevd);
ONEFOLD_ROUTINES(double, d, orgqr, syevd);
ONEFOLD_ROUTINES(Complex64, c, ungqr, heevd);
ONEFOLD_ROUTINES(Complex128, z, ungqr, heevd);

#undef ONEFOLD_ROUTINES

}  // namespace onefold::fortran
