#include <immintrin.h>

#include "backends/cpu/x86/product/tile_loop.h"

namespace onefold::x86 {
namespace {

struct Float32 {
  using Vector = __m512;
  static constexpr int word_bytes = 4;
  static Vector multiply_add(const std::byte* word, Vector factor, Vector sum) {
    return _mm512_fmadd_ps(_mm512_set1_ps(word_at<float>(word)), factor, sum);
  }
};

struct Float64 {
  using Vector = __m512d;
  static constexpr int word_bytes = 8;
  static Vector multiply_add(const std::byte* word, Vector factor, Vector sum) {
    return _mm512_fmadd_pd(_mm512_set1_pd(word_at<double>(word)), factor, sum);
  }
};

struct BFloat16Pairs {
  using Vector = __m512;
  static constexpr int word_bytes = 4;
  static Vector multiply_add(const std::byte* word, Vector factor, Vector sum) {
    return _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(factor),
                            reinterpret_cast<__m512bh>(_mm512_set1_epi32(word_at<int>(word))));
  }
};

template <class Lanes>
constexpr Tiles tiles_of{64,
                         4,
                         {multiply_tiles<Lanes, 12, 1>, multiply_tiles<Lanes, 12, 2>, multiply_tiles<Lanes, 8, 3>,
                          multiply_tiles<Lanes, 6, 4>}};

}  // namespace

const Tiles avx512_float32_tiles = tiles_of<Float32>;
const Tiles avx512_float64_tiles = tiles_of<Float64>;
const Tiles avx512_bfloat16_tiles = tiles_of<BFloat16Pairs>;

}  // namespace onefold::x86
