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
  using Vector = __m512;
  static constexpr int word_bytes = 4;
  static Vector multiply_add(const std::byte* word, Vector factor, Vector sum) {
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(factor), "v"(_mm512_set1_ps(word_at<float>(word))));
    return sum;
  }
};

struct Float64 {
  using Vector = __m512d;
  static constexpr int word_bytes = 8;
  static Vector multiply_add(const std::byte* word, Vector factor, Vector sum) {
    asm("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(factor), "v"(_mm512_set1_pd(word_at<double>(word))));
    return sum;
  }
};

struct BFloat16Pairs {
  using Vector = __m512;
  static constexpr int word_bytes = 4;
  static Vector multiply_add(const std::byte* word, Vector factor, Vector sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(factor), "v"(_mm512_set1_epi32(word_at<int>(word))));
    return sum;
  }
};

/// The two multiply-adds of `vdpbf16ps`, in its order.
struct TinyBFloat16Pairs {
  using Vector = __m512;
  static constexpr int word_bytes = 4;
  static Vector multiply_add(const std::byte* word, Vector factor, Vector sum) {
    const auto pair = word_at<std::uint32_t>(word);
    const auto factors = reinterpret_cast<__v16su>(factor);
    const auto add = [&](std::uint32_t one, __v16su many) {
      sum = _mm512_fmadd_ps(reinterpret_cast<Vector>(__v16su{} + one), reinterpret_cast<Vector>(many), sum);
    };
    add(pair & 0xffff0000, factors & 0xffff0000);
    add(pair << 16, factors << 16);
    return sum;
  }
};

/// Moves 16 lines by four float32, or 8 by two float64, to whole vectors. Each vector is gathered from four lines as it
/// is loaded, so that no shuffle crosses its quarters.
template <int WordBytes>
[[gnu::always_inline]] inline void transpose_strip(const Transposition& block, const std::byte* from, std::byte* to) {
  constexpr int words = 16 / WordBytes;
  __m512 rows[words];
#pragma GCC unroll 4
  for (int i = 0; i < words; ++i) {
    const auto quarter = [&](int part) { return word_at<__m128>(from + (i + part * words) * block.from_stride); };
    rows[i] = _mm512_maskz_broadcast_f32x4(0xffff, quarter(0));
    rows[i] = _mm512_mask_broadcast_f32x4(rows[i], 0x00f0, quarter(1));
    rows[i] = _mm512_mask_broadcast_f32x4(rows[i], 0x0f00, quarter(2));
    rows[i] = _mm512_mask_broadcast_f32x4(rows[i], 0xf000, quarter(3));
  }
  const auto put = [&]<class Vector>(int line, Vector value) {
    if (block.adds) value += word_at<Vector>(to + line * block.to_stride);
    __builtin_memcpy(to + line * block.to_stride, &value, sizeof(Vector));
  };
  if constexpr (words == 2) {
    const __m512d pair[] = {_mm512_castps_pd(rows[0]), _mm512_castps_pd(rows[1])};
    put(0, _mm512_maskz_unpacklo_pd(0xff, pair[0], pair[1]));
    put(1, _mm512_maskz_unpackhi_pd(0xff, pair[0], pair[1]));
  } else {
    const auto low = [](__m512 a, __m512 b) { return _mm512_maskz_unpacklo_ps(0xffff, a, b); };
    const auto high = [](__m512 a, __m512 b) { return _mm512_maskz_unpackhi_ps(0xffff, a, b); };
    put(0, low(low(rows[0], rows[2]), low(rows[1], rows[3])));
    put(1, high(low(rows[0], rows[2]), low(rows[1], rows[3])));
    put(2, low(high(rows[0], rows[2]), high(rows[1], rows[3])));
    put(3, high(high(rows[0], rows[2]), high(rows[1], rows[3])));
  }
}

template <int WordBytes>
void transpose_strips(const Transposition block) {
  constexpr std::int64_t lanes = 64 / WordBytes;
  constexpr std::int64_t words = 16 / WordBytes;
  const std::int64_t lines = block.lines / lanes * lanes;
  if (block.length % words != 0) return transpose_words(block, WordBytes);
  for (std::int64_t i = 0; i < lines; i += lanes) {
    for (std::int64_t j = 0; j < block.length; j += words) {
      const std::byte* from = block.from + i * block.from_stride + j * WordBytes;
      // Each strip takes a quarter of its cache lines, so it asks for a quarter of the next lines'.
      const std::byte* ahead = from + (lanes + j % lanes) * block.from_stride;
#pragma GCC unroll 4
      for (int line = 0; line < words; ++line) __builtin_prefetch(ahead + line * block.from_stride, 0, 2);
      transpose_strip<WordBytes>(block, from, block.to + j * block.to_stride + i * WordBytes);
    }
  }
  if (lines == block.lines) return;
  transpose_words({block.from + lines * block.from_stride, block.from_stride, block.to + lines * WordBytes,
                   block.to_stride, block.lines - lines, block.length, block.adds},
                  WordBytes);
}

void transpose_wide(const Transposition& block, int word_bytes) {
  word_bytes == 4 ? transpose_strips<4>(block) : transpose_strips<8>(block);
}

[[gnu::target("avx512bw")]] int lowest_bfloat16_exponent(const std::byte* from, std::int64_t stride, std::int64_t lines,
                                                         std::int64_t words) {
  // Doubling drops the sign, and negating then turns the smallest magnitude but 0 into the largest number.
  __v32hu largest{};
  const auto take = [&](__m512i bits) __attribute__((always_inline, target("avx512bw"))) {
    const __v32hu negated = -(reinterpret_cast<__v32hu>(bits) << 1);
    largest = negated > largest ? negated : largest;
  };
  const std::int64_t whole = words / 16 * 64;
  const auto tail = static_cast<__mmask16>((1U << words % 16) - 1);
  for (; lines > 0; --lines, from += stride) {
#pragma GCC unroll 4
    for (std::int64_t at = 0; at < whole; at += 64) take(word_at<__m512i>(from + at));
    if (tail != 0) take(_mm512_maskz_loadu_epi32(tail, from + whole));
  }
  std::uint16_t most = 1;
  for (int i = 0; i < 32; ++i) most = largest[i] > most ? largest[i] : most;
  return (0x10000 - most) >> 8;
}

template <class Lanes, const contraction::PairTiles* Pairs = nullptr>
constexpr Tiles tiles_of{64,
                         4,
                         {tile_of<Lanes, 8, 1>, tile_of<Lanes, 8, 2>, tile_of<Lanes, 8, 3>, tile_of<Lanes, 6, 4>},
                         transpose_wide,
                         copy_lines<Lanes>,
                         Pairs};

constexpr contraction::PairTiles pairs{lowest_bfloat16_exponent, tiles_of<TinyBFloat16Pairs>};

}  // namespace

const Tiles avx512_float32_tiles = tiles_of<Float32>;
const Tiles avx512_float64_tiles = tiles_of<Float64>;
const Tiles avx512_bfloat16_tiles = tiles_of<BFloat16Pairs, &pairs>;

}  // namespace onefold::x86
