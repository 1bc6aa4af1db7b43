#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/transposition.h"

// The innermost loops of a matrix product. They go by words: one float32, one float64, or two bfloat16 that are
// neighbours along the summed axis. Their files are compiled for one instruction set each, so they use no inline
// function of another header: the linker might keep their copy of it.

namespace onefold::contraction {

/// Memory to prefetch.
struct Run {
  std::uintptr_t begin, end;
};

/// A walk over runs, which the tiles advance at each turn of their loop. Requests that are spread over the arithmetic
/// cost nothing, where a burst of them would hold up the loads of the panel.
struct Lookahead {
  std::uintptr_t address;
  const Run* run;  ///< The last one never ends.
  std::int64_t bytes_per_turn;
};

/// result[i, j] = the sum over k of rows[i, k] * panel[k, j]. Strides are in bytes.
struct TileArguments {
  const std::byte* rows;
  std::int64_t row_stride;
  std::int64_t word_stride;
  int row_count;
  const std::byte* panel;  ///< Dense, aligned, and a whole number of vectors wide.
  std::int64_t depth;
  std::byte* result;
  std::int64_t result_stride;
  bool adds;  ///< To what the result holds.
  Lookahead* ahead;
};

/// A multiple of the rows that any tile keeps in registers.
inline constexpr int rows_per_group = 48;

inline constexpr int words_per_turn = 4;

struct TileLoop {
  void (*multiply)(const TileArguments&);
  int rows;
  int most_bytes_per_turn;  ///< That it can prefetch.
};

struct PairTiles;

/// What an instruction set gives to a product.
struct Tiles {
  int vector_bytes;
  int most_vectors;
  TileLoop of_width[4];  ///< For a panel of one vector, two, and so on.
  Transposer transpose;
  /// Copies lines of whole words.
  void (*copy)(const std::byte* from, std::int64_t from_stride, std::byte* to, std::int64_t to_stride,
               std::int64_t lines, std::int64_t bytes);
  /// Null, unless these multiply pairs of bfloat16.
  const PairTiles* pairs = nullptr;
};

/// Fast tiles for pairs take subnormal factors and sums as 0. This is how to find those, and what to use instead.
struct PairTiles {
  /// The biased exponent of the smallest nonzero bfloat16 in these lines of whole words, or 255 if there is none.
  int (*lowest_exponent)(const std::byte* from, std::int64_t stride, std::int64_t lines, std::int64_t words);
  /// They are slower, but otherwise have the same bits.
  const Tiles& with_subnormals;
};

}  // namespace onefold::contraction
