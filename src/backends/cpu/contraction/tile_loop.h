#pragma once

#include "backends/cpu/contraction/tiles.h"

namespace onefold::contraction {

inline constexpr int line_bytes = 64;

template <class Word>
[[gnu::always_inline]] inline Word word_at(const std::byte* address) {
  Word word;
  __builtin_memcpy(&word, address, sizeof(Word));
  return word;
}

/// Enough for a tile to ask for as many bytes of rows as it reads.
template <class Lanes, int Rows>
constexpr int lines_per_turn =
    Rows* words_per_turn* Lanes::word_bytes <= 2 * line_bytes ? 2
                                                              : Rows* words_per_turn* Lanes::word_bytes / line_bytes;

/// `Lanes` gives the type `Vector`, `word_bytes`, and `multiply_add(word's address, vector, sum)`.
/// That is written in assembly, since from an intrinsic the compiler may pick a form that moves the sum, and spill.
template <class Lanes, int Rows, int Vectors>
void multiply_tiles(const TileArguments& args) {
  using Vector = typename Lanes::Vector;
  static_assert(rows_per_group % Rows == 0);
  // Of the walk, only what changes takes registers.
  const volatile std::int64_t bytes_per_turn = args.ahead->bytes_per_turn;
  std::uintptr_t ahead = args.ahead->address;
  const Run* run = args.ahead->run;
  for (int first = 0; first < args.row_count; first += Rows) {
    // A short tile does its last row several times, and stores it once.
    const int count = args.row_count - first < Rows ? args.row_count - first : Rows;
    const std::byte* rows[Rows];
    Vector sums[Rows][Vectors];
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      rows[i] = args.rows + (first + (i < count ? i : count - 1)) * args.row_stride;
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) sums[i][j] = Vector{};
    }
    const auto* panel = reinterpret_cast<const Vector*>(args.panel);
    const std::int64_t step = args.word_stride;
    std::int64_t at = 0;
    const auto add_word = [&]() __attribute__((always_inline)) {
      Vector factors[Vectors];
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) {
        factors[j] = panel[j];
        // The processor's own prefetcher does not keep up with several lines a word from the second-level cache.
        if constexpr (sizeof(Vector) * Vectors > line_bytes) __builtin_prefetch(panel + j + 8);
      }
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) sums[i][j] = Lanes::multiply_add(rows[i] + at, factors[j], sums[i][j]);
      }
      panel += Vectors;
      at += step;
      asm("" : "+r"(at));  // or each row of each word of a turn gets a pointer of its own, and they spill
    };
    for (std::int64_t left = args.depth % words_per_turn; left > 0; --left) add_word();
    // NOLINTNEXTLINE(bugprone-infinite-loop): add_word moves `at`
    for (const std::int64_t end = args.depth * step; at != end;) {
#pragma GCC unroll 8
      for (int line = 0; line < lines_per_turn<Lanes, Rows>; ++line)
        __builtin_prefetch(reinterpret_cast<const std::byte*>(ahead) + line * line_bytes, 0, 2);
      ahead += bytes_per_turn;
      if (ahead >= run->end) [[unlikely]]
        ahead = (++run)->begin;
      static_assert(words_per_turn == 4);
      add_word();
      add_word();
      add_word();
      add_word();
    }
    const std::int64_t stride = args.result_stride;
    const auto store =
        [&, adds = args.adds, place = args.result + first * stride ](int i) __attribute__((always_inline)) {
      if (adds) {
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) sums[i][j] += word_at<Vector>(place + i * stride + j * sizeof(Vector));
      }
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) {
        const Vector sum = sums[i][j];
        __builtin_memcpy(place + i * stride + j * sizeof(Vector), &sum, sizeof(Vector));
      }
    };
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      if (i == count) break;
      store(i);
    }
  }
  args.ahead->address = ahead;
  args.ahead->run = run;
}

template <class Lanes, int Rows, int Vectors>
constexpr TileLoop tile_of{multiply_tiles<Lanes, Rows, Vectors>, Rows, line_bytes* lines_per_turn<Lanes, Rows>};

/// The lines are short, so a call to `memcpy` for each would cost more than the copy.
template <class Lanes>
void copy_lines(const std::byte* from, std::int64_t from_stride, std::byte* to, std::int64_t to_stride,
                std::int64_t lines, std::int64_t bytes) {
  constexpr std::int64_t vector_bytes = sizeof(typename Lanes::Vector);
  for (; lines > 0; --lines, from += from_stride, to += to_stride) {
    std::int64_t at = 0;
    for (; at + vector_bytes <= bytes; at += vector_bytes) {
      __builtin_memcpy(to + at, from + at, vector_bytes);
      asm("" : "+r"(at));  // or the compiler makes that call of the loop
    }
    for (; at < bytes; at += Lanes::word_bytes) {
      __builtin_memcpy(to + at, from + at, Lanes::word_bytes);
      asm("" : "+r"(at));
    }
  }
}

}  // namespace onefold::contraction
