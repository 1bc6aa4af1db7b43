// This file is compiled for AVX2, so it uses no inline function of another header: the linker might keep its copy.

#include "backends/cpu/x86/transpose.h"

#include <immintrin.h>

namespace onefold::x86 {
namespace {

template <class Word>
[[gnu::always_inline]] inline Word word_at(const std::byte* address) {
  Word word;
  __builtin_memcpy(&word, address, sizeof(Word));
  return word;
}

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

/// The last squares step back over those before them, so it cannot add.
template <class Vector, int Side>
void transpose_overlapping(const Transposition block) {
  constexpr std::int64_t size = sizeof(Vector) / Side;
  for (std::int64_t next_line = 0; next_line < block.lines; next_line += Side) {
    const std::int64_t i = next_line + Side <= block.lines ? next_line : block.lines - Side;
    for (std::int64_t next_word = 0; next_word < block.length; next_word += Side) {
      const std::int64_t j = next_word + Side <= block.length ? next_word : block.length - Side;
      const std::byte* from = block.from + i * block.from_stride + j * size;
      // Each square takes half of its cache lines, so it asks for half of the next lines'.
      const std::byte* ahead = from + (Side + next_word / Side % 2 * Side / 2) * block.from_stride;
#pragma GCC unroll 4
      for (int line = 0; line < Side / 2; ++line) __builtin_prefetch(ahead + line * block.from_stride, 0, 2);
      transpose_square<Vector, Side>(block, from, block.to + j * block.to_stride + i * size);
    }
  }
}

template <class Word, class Vector>
void transpose(const Transposition block) {
  constexpr std::int64_t size = sizeof(Word);
  constexpr int side = sizeof(Vector) / size;
  if (!block.adds) {
    if (block.lines >= side && block.length >= side) return transpose_overlapping<Vector, side>(block);
    if (block.length == 3 && block.from_stride == 3 * size) return split_lines<Word, 3>(block);
    if (block.length == 4 && block.from_stride == 4 * size) return split_lines<Word, 4>(block);
    if (block.lines == 3 && block.to_stride == 3 * size) return join_lines<Word, 3>(block);
    if (block.lines == 4 && block.to_stride == 4 * size) return join_lines<Word, 4>(block);
  }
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

void transpose_words(const Transposition& block, int word_bytes) {
  word_bytes == 4 ? transpose<float, __m256>(block) : transpose<double, __m256d>(block);
}

}  // namespace onefold::x86
