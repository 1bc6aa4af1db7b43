#include <immintrin.h>

#include "backends/cpu/fourier/kernel_loops.h"
#include "backends/cpu/x86/fourier.h"

namespace onefold::x86 {
namespace {

struct Lanes {
  static constexpr int bytes = 32;

  static __m256i first_words(std::int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }

  static __m256 fma(__m256 a, __m256 b, __m256 c) { return _mm256_fmadd_ps(a, b, c); }
  static __m256d fma(__m256d a, __m256d b, __m256d c) { return _mm256_fmadd_pd(a, b, c); }
  static __m256 load(const float* from, std::int64_t count) { return _mm256_maskload_ps(from, first_words(count)); }
  static __m256d load(const double* from, std::int64_t count) {
    return _mm256_maskload_pd(from, first_words(2 * count));
  }
  static void store(float* to, __m256 x, std::int64_t count) { _mm256_maskstore_ps(to, first_words(count), x); }
  static void store(double* to, __m256d x, std::int64_t count) { _mm256_maskstore_pd(to, first_words(2 * count), x); }
};

}  // namespace

constinit const fourier::KernelSet avx2_fourier = fourier::kernels_for<Lanes>();

}  // namespace onefold::x86
