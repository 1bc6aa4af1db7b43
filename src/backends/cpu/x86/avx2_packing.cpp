#include <immintrin.h>

#include "backends/cpu/contraction/packing_loops.h"
#include "backends/cpu/x86/packing.h"

namespace onefold::x86 {
namespace {

struct Lanes {
  using Vector = __m256;
  using Mask = __m256i;  ///< In the signs.
  using Indices = __m256i;

  static Mask mask_of(unsigned bits) {
    return _mm256_sllv_epi32(_mm256_set1_epi32(static_cast<int>(bits)),
                             _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24));
  }
  static Indices indices_at(const std::int32_t* places) {
    return _mm256_loadu_si256(reinterpret_cast<const Indices*>(places));
  }
  static Vector load(const std::byte* from) { return _mm256_loadu_ps(reinterpret_cast<const float*>(from)); }
  static Vector load(const std::byte* from, Mask mask) {
    return _mm256_maskload_ps(reinterpret_cast<const float*>(from), mask);
  }
  static void store(std::byte* to, Vector x) { _mm256_storeu_ps(reinterpret_cast<float*>(to), x); }
  static Vector permute(Vector others, Mask taken, Indices indices, Vector x) {
    return _mm256_blendv_ps(others, _mm256_permutevar8x32_ps(x, indices), _mm256_castsi256_ps(taken));
  }

  /// Takes each half of the two vectors as one element.
  [[gnu::always_inline]] static void transpose_halves(Vector& a, Vector& b) {
    const Vector first = _mm256_permute2f128_ps(a, b, 0x20);
    b = _mm256_permute2f128_ps(a, b, 0x31);
    a = first;
  }

  [[gnu::always_inline]] static void transpose(Vector (&x)[8]) {
#pragma GCC unroll 2
    for (int i = 0; i < 8; i += 4) {
      const Vector pairs[] = {_mm256_unpacklo_ps(x[i], x[i + 2]), _mm256_unpacklo_ps(x[i + 1], x[i + 3]),
                              _mm256_unpackhi_ps(x[i], x[i + 2]), _mm256_unpackhi_ps(x[i + 1], x[i + 3])};
      x[i] = _mm256_unpacklo_ps(pairs[0], pairs[1]);
      x[i + 1] = _mm256_unpackhi_ps(pairs[0], pairs[1]);
      x[i + 2] = _mm256_unpacklo_ps(pairs[2], pairs[3]);
      x[i + 3] = _mm256_unpackhi_ps(pairs[2], pairs[3]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) transpose_halves(x[i], x[i + 4]);
  }

  [[gnu::always_inline]] static void transpose(Vector (&x)[4]) {
#pragma GCC unroll 2
    for (int i = 0; i < 4; i += 2) {
      const Vector first = _mm256_shuffle_ps(x[i], x[i + 1], 0x44);
      x[i + 1] = _mm256_shuffle_ps(x[i], x[i + 1], 0xee);
      x[i] = first;
    }
#pragma GCC unroll 2
    for (int i = 0; i < 2; ++i) transpose_halves(x[i], x[i + 2]);
  }
};

}  // namespace

const contraction::Packers avx2_packers = contraction::packers_of<Lanes>;

}  // namespace onefold::x86
