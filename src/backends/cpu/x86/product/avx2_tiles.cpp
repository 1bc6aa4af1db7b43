#include <immintrin.h>

#include "backends/cpu/x86/product/tile_loop.h"

namespace onefold::x86 {
namespace {

struct Float32 {
  using Vector = __m256;
  static constexpr int word_bytes = 4;
  static Vector multiply_add(const std::byte* word, Vector factor, Vector sum) {
    return _mm256_fmadd_ps(_mm256_set1_ps(word_at<float>(word)), factor, sum);
  }
};

struct Float64 {
  using Vector = __m256d;
  static constexpr int word_bytes = 8;
  static Vector multiply_add(const std::byte* word, Vector factor, Vector sum) {
    return _mm256_fmadd_pd(_mm256_set1_pd(word_at<double>(word)), factor, sum);
  }
};

template <class Lanes>
constexpr Tiles tiles_of{32, 2, {multiply_tiles<Lanes, 12, 1>, multiply_tiles<Lanes, 6, 2>}};

}  // namespace

const Tiles avx2_float32_tiles = tiles_of<Float32>;
const Tiles avx2_float64_tiles = tiles_of<Float64>;

}  // namespace onefold::x86
