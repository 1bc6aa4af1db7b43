#pragma once

#include <cstddef>
#include <cstdint>

// The innermost loops of a matrix product. They go by words: one float32, one float64, or two bfloat16 that are
// neighbours along the summed axis. Their files are compiled for one instruction set each, so they use no inline
// function of another header: the linker might keep their copy of it.

namespace onefold::x86 {

/// result[i, j] = the sum over k of rows[i, k] * panel[k, j]. Strides are in bytes.
struct TileJob {
  const std::byte* rows;
  std::int64_t row_stride;
  std::int64_t word_stride;
  int row_count;
  const std::byte* panel;  ///< Dense, aligned, and a whole number of vectors wide.
  std::int64_t depth;
  std::byte* result;
  std::int64_t result_stride;
  bool adds;  ///< To what the result holds.
};

/// A multiple of the rows that any tile keeps in registers.
inline constexpr int rows_per_group = 48;

struct Tiles {
  int vector_bytes;
  int most_vectors;
  void (*multiply[4])(const TileJob&);  ///< For a panel of one vector, two, and so on.
};

extern const Tiles avx2_float32_tiles, avx2_float64_tiles;
extern const Tiles avx512_float32_tiles, avx512_float64_tiles, avx512_bfloat16_tiles;

}  // namespace onefold::x86
