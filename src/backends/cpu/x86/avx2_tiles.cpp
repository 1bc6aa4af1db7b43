#include <immintrin.h>

#include "backends/cpu/contraction/tile_loop.h"
#include "backends/cpu/x86/tiles.h"
#include "backends/cpu/x86/transpose.h"

namespace onefold::x86 {
namespace {

using contraction::copy_lines;
using contraction::tile_of;
using contraction::word_at;

struct Float32 {
  using Vector = __m256;
  static constexpr int word_bytes = 4;
  static Vector multiply_add(const std::byte* word, Vector factor, Vector sum) {
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(factor), "v"(_mm256_set1_ps(word_at<float>(word))));
    return sum;
  }
};

struct Float64 {
  using Vector = __m256d;
  static constexpr int word_bytes = 8;
  static Vector multiply_add(const std::byte* word, Vector factor, Vector sum) {
    asm("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(factor), "v"(_mm256_set1_pd(word_at<double>(word))));
    return sum;
  }
};

template <class Lanes>
constexpr Tiles tiles_of{32, 2, {tile_of<Lanes, 8, 1>, tile_of<Lanes, 6, 2>}, transpose_words, copy_lines<Lanes>};

}  // namespace

const Tiles avx2_float32_tiles = tiles_of<Float32>;
const Tiles avx2_float64_tiles = tiles_of<Float64>;

}  // namespace onefold::x86
