#include <immintrin.h>

#include "backends/cpu/fourier/kernel_loops.h"
#include "backends/cpu/x86/fourier.h"

namespace onefold::x86 {
namespace {

struct Lanes {
  static constexpr int bytes = 64;

  static unsigned first(std::int64_t count) { return (1U << count) - 1; }

  static __m512 fma(__m512 a, __m512 b, __m512 c) { return _mm512_fmadd_ps(a, b, c); }
  static __m512d fma(__m512d a, __m512d b, __m512d c) { return _mm512_fmadd_pd(a, b, c); }
  static __m512 load(const float* from, std::int64_t count) { return _mm512_maskz_loadu_ps(first(count), from); }
  static __m512d load(const double* from, std::int64_t count) { return _mm512_maskz_loadu_pd(first(count), from); }
  static void store(float* to, __m512 x, std::int64_t count) { _mm512_mask_storeu_ps(to, first(count), x); }
  static void store(double* to, __m512d x, std::int64_t count) { _mm512_mask_storeu_pd(to, first(count), x); }
};

}  // namespace

constinit const fourier::KernelSet avx512_fourier = fourier::kernels_for<Lanes>();

}  // namespace onefold::x86
