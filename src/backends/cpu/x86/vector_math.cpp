#include "backends/cpu/x86/vector_math.h"

#ifdef ONEFOLD_HAS_SLEEF
#include <immintrin.h>
#include <sleef.h>
#endif

namespace onefold::x86 {

#ifdef ONEFOLD_HAS_SLEEF
namespace {

__m256 load(const float* from) { return _mm256_loadu_ps(from); }
__m256d load(const double* from) { return _mm256_loadu_pd(from); }
void store(float* to, __m256 value) { _mm256_storeu_ps(to, value); }
void store(double* to, __m256d value) { _mm256_storeu_pd(to, value); }

template <class T, auto Function>
void apply(void* out, const void* a, const void* b, const void* /*c*/, std::int64_t count) {
  for (std::int64_t i = 0; i < count; i += 32 / sizeof(T)) {
    const auto x = load(static_cast<const T*>(a) + i);
    if constexpr (requires { Function(x); }) {
      store(static_cast<T*>(out) + i, Function(x));
    } else {
      store(static_cast<T*>(out) + i, Function(x, load(static_cast<const T*>(b) + i)));
    }
  }
}

/// SLEEF's pow overflows a little early, so the C library has the last word on each infinity.
void wide_power(void* out, const void* a, const void* b, const void* c, std::int64_t count) {
  apply<double, Sleef_powd4_u10avx2>(out, a, b, c, count);
  auto* results = static_cast<double*>(out);
  for (std::int64_t i = 0; i < count; ++i) {
    if (__builtin_isinf(results[i]) != 0)
      results[i] = __builtin_pow(static_cast<const double*>(a)[i], static_cast<const double*>(b)[i]);
  }
}

/// SLEEF's fmod is undefined where the quotient nearly overflows. The C library's is right, but far slower.
template <class T, auto Function>
void remainder(void* out, const void* a, const void* b, const void* c, std::int64_t count) {
  constexpr T most = sizeof(T) == 4 ? 0x1p100 : 0x1p900;
  apply<T, Function>(out, a, b, c, count);
  for (std::int64_t i = 0; i < count; ++i) {
    const T x = static_cast<const T*>(a)[i];
    const T y = static_cast<const T*>(b)[i];
    if (__builtin_fabs(x / y) > most) static_cast<T*>(out)[i] = static_cast<T>(__builtin_fmod(x, y));
  }
}

}  // namespace

// The rest are left to the C library, which is right to the ends of the range. Without "finz", a sine or cosine would
// depend on the other lanes.
TileFunction vector_math(Primitive primitive, DType dtype) {
  if (dtype == DType::float32) {
    if (primitive == Primitive::rem) return remainder<float, Sleef_fmodf8_avx2>;
    if (primitive == Primitive::exp) return apply<float, Sleef_expf8_u10avx2>;
    if (primitive == Primitive::log) return apply<float, Sleef_logf8_u10avx2>;
    if (primitive == Primitive::tanh) return apply<float, Sleef_tanhf8_u10avx2>;
    if (primitive == Primitive::atan2) return apply<float, Sleef_atan2f8_u10avx2>;
    if (primitive == Primitive::sin) return apply<float, Sleef_finz_sinf8_u10avx2>;
    if (primitive == Primitive::cos) return apply<float, Sleef_finz_cosf8_u10avx2>;
    if (primitive == Primitive::expm1) return apply<float, Sleef_expm1f8_u10avx2>;
  }
  if (dtype == DType::float64) {
    if (primitive == Primitive::rem) return remainder<double, Sleef_fmodd4_avx2>;
    if (primitive == Primitive::log) return apply<double, Sleef_logd4_u10avx2>;
    if (primitive == Primitive::tanh) return apply<double, Sleef_tanhd4_u10avx2>;
    if (primitive == Primitive::sin) return apply<double, Sleef_finz_sind4_u10avx2>;
    if (primitive == Primitive::cos) return apply<double, Sleef_finz_cosd4_u10avx2>;
    if (primitive == Primitive::pow) return wide_power;
    if (primitive == Primitive::atan2) return apply<double, Sleef_atan2d4_u10avx2>;
  }
  return nullptr;
}
#else
TileFunction vector_math(Primitive /*primitive*/, DType /*dtype*/) { return nullptr; }
#endif

}  // namespace onefold::x86
