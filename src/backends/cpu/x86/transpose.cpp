// This file is compiled for AVX2, so it uses no inline function of another header: the linker might keep its copy.

#include "backends/cpu/x86/transpose.h"

#include <immintrin.h>

namespace onefold::x86 {
namespace {

constexpr std::int64_t prefetch_distance = 2048;

template <class Word>
[[gnu::always_inline]] inline Word word_at(const std::byte* address) {
  Word word;
  __builtin_memcpy(&word, address, sizeof(Word));
  return word;
}

template <class Value>
void put(std::byte* place, Value value) {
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
      put(first, _mm256_unpacklo_pd(rows[0], rows[1]));
      put(first + block.to_stride, _mm256_unpackhi_pd(rows[0], rows[1]));
    } else {
      const Vector low[] = {_mm256_unpacklo_ps(rows[0], rows[2]), _mm256_unpacklo_ps(rows[1], rows[3])};
      const Vector high[] = {_mm256_unpackhi_ps(rows[0], rows[2]), _mm256_unpackhi_ps(rows[1], rows[3])};
      put(first, _mm256_unpacklo_ps(low[0], low[1]));
      put(first + block.to_stride, _mm256_unpackhi_ps(low[0], low[1]));
      put(first + 2 * block.to_stride, _mm256_unpacklo_ps(high[0], high[1]));
      put(first + 3 * block.to_stride, _mm256_unpackhi_ps(high[0], high[1]));
    }
  }
}

/// For lines that are shorter than a vector, and packed.
template <class Word, int Length>
void split_lines(const Transposition block) {
  const auto* from = reinterpret_cast<const Word*>(block.from);
  auto* to = reinterpret_cast<Word*>(block.to);
  const std::int64_t step = block.to_stride / std::int64_t{sizeof(Word)};
#pragma omp simd
  for (std::int64_t i = 0; i < block.lines; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < Length; ++j) to[j * step + i] = from[i * Length + j];
  }
}

template <class Word, int Lines>
void join_lines(const Transposition block) {
  const auto* from = reinterpret_cast<const Word*>(block.from);
  auto* to = reinterpret_cast<Word*>(block.to);
  const std::int64_t step = block.from_stride / std::int64_t{sizeof(Word)};
#pragma omp simd
  for (std::int64_t j = 0; j < block.length; ++j) {
#pragma GCC unroll 4
    for (int i = 0; i < Lines; ++i) to[j * Lines + i] = from[i * step + j];
  }
}

/// Every third lane of each. In three vectors of packed triples, no lane holds the same part twice.
__m256 pick(__m256 a, __m256 b, __m256 c) { return _mm256_blend_ps(_mm256_blend_ps(a, b, 0x92), c, 0x24); }

__m256 in_order(__m256 x, int a, int b, int c, int d, int e, int f, int g, int h) {
  return _mm256_permutevar8x32_ps(x, _mm256_setr_epi32(a, b, c, d, e, f, g, h));
}

void split_triples(Transposition block) {
  for (; block.lines >= 8; block.lines -= 8, block.from += 3 * sizeof(__m256), block.to += sizeof(__m256)) {
    __builtin_prefetch(block.from + prefetch_distance);
    __builtin_prefetch(block.from + prefetch_distance + 48);
    const auto a = word_at<__m256>(block.from);
    const auto b = word_at<__m256>(block.from + sizeof(__m256));
    const auto c = word_at<__m256>(block.from + 2 * sizeof(__m256));
    put(block.to, in_order(pick(a, b, c), 0, 3, 6, 1, 4, 7, 2, 5));
    put(block.to + block.to_stride, in_order(pick(c, a, b), 1, 4, 7, 2, 5, 0, 3, 6));
    put(block.to + 2 * block.to_stride, in_order(pick(b, c, a), 2, 5, 0, 3, 6, 1, 4, 7));
  }
  split_lines<float, 3>(block);
}

void join_triples(Transposition block) {
  for (; block.length >= 8; block.length -= 8, block.from += sizeof(__m256), block.to += 3 * sizeof(__m256)) {
    __builtin_prefetch(block.to + prefetch_distance);
    __builtin_prefetch(block.to + prefetch_distance + 48);
    const __m256 x = in_order(word_at<__m256>(block.from), 0, 3, 6, 1, 4, 7, 2, 5);
    const __m256 y = in_order(word_at<__m256>(block.from + block.from_stride), 5, 0, 3, 6, 1, 4, 7, 2);
    const __m256 z = in_order(word_at<__m256>(block.from + 2 * block.from_stride), 2, 5, 0, 3, 6, 1, 4, 7);
    put(block.to, pick(x, y, z));
    put(block.to + sizeof(__m256), pick(z, x, y));
    put(block.to + 2 * sizeof(__m256), pick(y, z, x));
  }
  join_lines<float, 3>(block);
}

/// The last squares step back over those before them.
template <class Vector, int Side>
void transpose_overlapping(const Transposition block) {
  constexpr std::int64_t size = sizeof(Vector) / Side;
  constexpr std::int64_t line_bytes = 64;
  const std::int64_t lines_ahead = block.length * size <= line_bytes ? prefetch_distance / line_bytes : 2 * Side;
  const bool writes_short_lines = block.lines * size <= line_bytes;
  for (std::int64_t next_line = 0; next_line < block.lines; next_line += Side) {
    const std::int64_t i = next_line + Side <= block.lines ? next_line : block.lines - Side;
    for (std::int64_t next_word = 0; next_word < block.length; next_word += Side) {
      const std::int64_t j = next_word + Side <= block.length ? next_word : block.length - Side;
      const std::byte* from = block.from + i * block.from_stride + j * size;
      // Each square takes half of its cache lines, so it asks for half of the next lines'.
      const std::byte* ahead = from + (lines_ahead + next_word / Side % 2 * Side / 2) * block.from_stride;
#pragma GCC unroll 4
      for (int line = 0; line < Side / 2; ++line) __builtin_prefetch(ahead + line * block.from_stride, 0, 2);
      std::byte* const to = block.to + j * block.to_stride + i * size;
      if (writes_short_lines && next_line == 0) {
#pragma GCC unroll 8
        for (int line = 0; line < Side; ++line) __builtin_prefetch(to + (4 * Side + line) * block.to_stride);
      }
      transpose_square<Vector, Side>(block, from, to);
    }
  }
}

template <class Word, class Vector>
void transpose(const Transposition block) {
  constexpr std::int64_t size = sizeof(Word);
  constexpr int side = sizeof(Vector) / size;
  if (block.lines >= side && block.length >= side) return transpose_overlapping<Vector, side>(block);
  if (block.length == 3 && block.from_stride == 3 * size)
    return size == 4 ? split_triples(block) : split_lines<Word, 3>(block);
  if (block.length == 4 && block.from_stride == 4 * size) return split_lines<Word, 4>(block);
  if (block.lines == 3 && block.to_stride == 3 * size)
    return size == 4 ? join_triples(block) : join_lines<Word, 3>(block);
  if (block.lines == 4 && block.to_stride == 4 * size) return join_lines<Word, 4>(block);
  for (std::int64_t i = 0; i < block.lines; i += side) {
    for (std::int64_t j = 0; j < block.length; ++j) {
      for (std::int64_t line = i; line < i + side && line < block.lines; ++line) {
        put(block.to + j * block.to_stride + line * size,
            word_at<Word>(block.from + line * block.from_stride + j * size));
      }
    }
  }
}

}  // namespace

void transpose_words(const Transposition& block, int word_bytes) {
  word_bytes == 4 ? transpose<float, __m256>(block) : transpose<double, __m256d>(block);
}

}  // namespace onefold::x86
