#pragma once

#include <array>

#include "backends/cpu/contraction/arrangement.h"
#include "backends/cpu/contraction/factor.h"

namespace onefold::contraction {

inline constexpr std::int64_t rows_per_group = 48;  // a multiple of the rows of any whole tile
inline constexpr std::int64_t most_group_rows = 4 * most_lines;

/// Where the rows of a tile come from.
enum class RowSource : std::uint8_t { memory, loader, packed };

/// How a contraction is cut up. It depends on shapes alone, and so does the order of each sum.
///
/// A *block* is some columns and words, which are packed at once as *panels* of a few vectors. The rows of a *chunk*
/// then meet them, a *group* at a time.
class Blocking {
 public:
  Blocking(const Contraction& contraction, const Arrangement& axes, const InstructionSet& set,
           const ProgramCompiler& compile);

  /// Whether each item is one call of the tiles, with nothing to pack or to finish.
  bool is_tiny() const;
  /// The turns that the tiles take for this much.
  std::int64_t turns_for(std::int64_t height, std::int64_t width, std::int64_t words) const;

  /// A few rows that would be left over join the last group.
  std::int64_t most_rows_in_a_group() const { return group_rows / rows_per_group * most_lines; }
  Range group_at(Range chunk, std::int64_t first) const {
    return chunk.part(first, chunk.end - first <= most_rows_in_a_group() ? most_rows_in_a_group() : group_rows);
  }

  const TileLoops& loops_for(Range panel, bool may_be_subnormal) const {
    return *loops_[panel.end == column_count ? 1 : 0][may_be_subnormal ? 1 : 0];
  }

  std::byte* result_of(const Item& item) const {
    return item.buffers[result.buffer] + result.offset + dot(item.position, result.strides);
  }

  const InstructionSet& set;
  bool is_lanewise, transposes, has_pairs;
  int word;  ///< Its bytes, which are also those of a sum.
  std::int64_t lanes;
  Dims batch;
  std::int64_t row_count, column_count;
  std::int64_t depth;  ///< In words.
  std::int64_t taps;   ///< In a run of words, if the tiles slide. Otherwise 1.
  std::int64_t block_depth = 0;
  std::int64_t sliding_rows = 0;  ///< If they slide: how many rows follow one another at that step.
  std::int64_t panel_width, block_width = 0;
  std::int64_t chunk_rows = 0;  ///< The panels are packed again for each chunk.
  std::int64_t group_rows = rows_per_group;
  Factor rows, columns;
  RowSource row_source = RowSource::memory;
  bool packs_panels = true;
  bool keeps_sums = false;  ///< They wait in scratch memory, from one block of words to the next.
  bool looks_ahead = false;
  int lines_per_turn = 2;
  std::optional<BlockKernel> epilogue;  ///< Without one, the tiles store straight to the result.
  Access result;                        ///< In bytes, along the batch.
  Layout result_rows;

 private:
  void choose_sources();
  void choose_result(const Contraction& contraction, const Arrangement& axes, const ProgramCompiler& compile);
  void choose_blocks();
  void choose_prefetching();
  void choose_loops(DType dtype, int row_step);

  std::array<std::array<const TileLoops*, 2>, 2> loops_{};
};

}  // namespace onefold::contraction
