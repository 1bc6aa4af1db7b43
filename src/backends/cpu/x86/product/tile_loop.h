#pragma once

#include "backends/cpu/x86/product/tiles.h"

namespace onefold::x86 {

/// `Lanes` gives the type `Vector`, `word_bytes`, and `multiply_add(word's address, vector, sum)`.
template <class Lanes, int Rows, int Vectors>
void multiply_tiles(const TileJob& job) {
  using Vector = typename Lanes::Vector;
  constexpr int words_per_line = 64 / Lanes::word_bytes;
  static_assert(rows_per_group % Rows == 0);
  for (int first = 0; first < job.row_count; first += Rows) {
    // A short tile does its last row several times, and stores it once.
    const int count = job.row_count - first < Rows ? job.row_count - first : Rows;
    const std::byte* rows[Rows];
    Vector sums[Rows][Vectors];
#pragma GCC unroll 12
    for (int i = 0; i < Rows; ++i) {
      rows[i] = job.rows + (first + (i < count ? i : count - 1)) * job.row_stride;
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) sums[i][j] = Vector{};
    }
    const auto* panel = reinterpret_cast<const Vector*>(job.panel);
    const std::int64_t step = job.word_stride;
    const std::int64_t end = job.depth * step;
    for (std::int64_t at = 0; at != end;) {
#pragma GCC unroll 12
      for (int i = 0; i < Rows; ++i) __builtin_prefetch(rows[i] + at + Rows * job.row_stride, 0, 2);
      const std::int64_t line_end = end - at < words_per_line * step ? end : at + words_per_line * step;
      do {
#pragma GCC unroll 12
        for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
          for (int j = 0; j < Vectors; ++j) sums[i][j] = Lanes::multiply_add(rows[i] + at, panel[j], sums[i][j]);
        }
        panel += Vectors;
        at += step;
      } while (at != line_end);
    }
#pragma GCC unroll 12
    for (int i = 0; i < Rows; ++i) {
      if (i == count) break;
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) {
        std::byte* place = job.result + (first + i) * job.result_stride + j * sizeof(Vector);
        Vector value = sums[i][j];
        if (job.adds) {
          Vector before;
          __builtin_memcpy(&before, place, sizeof(Vector));
          value += before;
        }
        __builtin_memcpy(place, &value, sizeof(Vector));
      }
    }
  }
}

template <class Word>
[[gnu::always_inline]] inline Word word_at(const std::byte* address) {
  Word word;
  __builtin_memcpy(&word, address, sizeof(Word));
  return word;
}

}  // namespace onefold::x86
