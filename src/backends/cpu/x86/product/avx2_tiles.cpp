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

template <class Value>
void put(std::byte* place, Value value, bool adds) {
  if (adds) value += word_at<Value>(place);
  __builtin_memcpy(place, &value, sizeof(Value));
}

template <class Vector, int Side>
[[gnu::always_inline]] inline void transpose_square(const Transposition& block, const std::byte* from, std::byte* to) {
  // Each vector takes half of one line and half of another, so that no later step crosses its halves.
  constexpr int half = Side / 2;
#pragma GCC unroll 2
  for (int part = 0; part < 2; ++part) {
    Vector rows[half];
#pragma GCC unroll 4
    for (int i = 0; i < half; ++i) {
      const std::byte* line = from + i * block.from_stride + part * sizeof(__m128);
      rows[i] = reinterpret_cast<Vector>(
          _mm256_set_m128(word_at<__m128>(line + half * block.from_stride), word_at<__m128>(line)));
    }
    std::byte* const first = to + part * half * block.to_stride;
    if constexpr (Side == 4) {
      put(first, _mm256_unpacklo_pd(rows[0], rows[1]), block.adds);
      put(first + block.to_stride, _mm256_unpackhi_pd(rows[0], rows[1]), block.adds);
    } else {
      const Vector low[] = {_mm256_unpacklo_ps(rows[0], rows[2]), _mm256_unpacklo_ps(rows[1], rows[3])};
      const Vector high[] = {_mm256_unpackhi_ps(rows[0], rows[2]), _mm256_unpackhi_ps(rows[1], rows[3])};
      put(first, _mm256_unpacklo_ps(low[0], low[1]), block.adds);
      put(first + block.to_stride, _mm256_unpackhi_ps(low[0], low[1]), block.adds);
      put(first + 2 * block.to_stride, _mm256_unpacklo_ps(high[0], high[1]), block.adds);
      put(first + 3 * block.to_stride, _mm256_unpackhi_ps(high[0], high[1]), block.adds);
    }
  }
}

template <class Word, class Vector>
void transpose(const Transposition block) {
  constexpr std::int64_t size = sizeof(Word);
  constexpr int side = sizeof(Vector) / size;
  for (std::int64_t i = 0; i < block.lines; i += side) {
    for (std::int64_t j = 0; j < block.length; j += side) {
      const std::byte* from = block.from + i * block.from_stride + j * size;
      std::byte* to = block.to + j * block.to_stride + i * size;
      if (i + side <= block.lines && j + side <= block.length) {
        transpose_square<Vector, side>(block, from, to);
        continue;
      }
      for (int line = 0; line < side && i + line < block.lines; ++line) {
        for (int word = 0; word < side && j + word < block.length; ++word) {
          put(to + word * block.to_stride + line * size, word_at<Word>(from + line * block.from_stride + word * size),
              block.adds);
        }
      }
    }
  }
}

}  // namespace

const Tiles avx2_float32_tiles = tiles_of<Float32>;
const Tiles avx2_float64_tiles = tiles_of<Float64>;

void transpose_words(const Transposition& block, int word_bytes) {
  word_bytes == 4 ? transpose<float, __m256>(block) : transpose<double, __m256d>(block);
}

}  // namespace onefold::x86
