#pragma once

#include <string>
#include <vector>

#include "compiler/ir/kernel.h"
#include "core/cache.h"

namespace onefold {

/// How an access moves from one column to the next.
enum class Stride : std::uint8_t {
  zero,
  unit,
  two,  ///< Every second element of 4 or 8 bytes, as the parts of complex numbers lie. It may be treated as `other`.
  // As `two`, where the pass also takes the elements in between. The second has the slot after the first's, and a store
  // of it comes straight after the first's.
  first_of_pair,
  second_of_pair,
  other,
  prefetched,  ///< Unit, in memory that may not be in the cache.
  streaming,   ///< Unit, aligned to 64 bytes, and a store too large to be worth a place in the cache.
};

constexpr bool is_alternate(Stride stride) { return stride >= Stride::two && stride <= Stride::second_of_pair; }

/// Two loops, over rows and columns. It holds no size, so one program serves many shapes.
struct Program {
  enum class Level : std::uint8_t {
    once,  ///< Before the loop over rows.
    row,   ///< Once for each row.
    pass,  ///< A loop over the columns of the row.
  };

  /// Instructions [begin, end). Later blocks may use its values, but of a pass only its reductions.
  struct Block {
    Level level;
    int begin, end;
  };

  std::vector<Instruction> code;
  std::vector<Block> blocks;    ///< The first is the only `once` block.
  std::vector<Stride> strides;  ///< For each access.
  /// Its rows are long, and so are its chains of arithmetic. That is worth more code, and a longer end to each row.
  bool unrolls_far = false;
  bool prefetches_pairs = false;  ///< Loads of every second element are `prefetched` too.
  /// Unless 0, the program is a *strip*: it only ever runs on this many columns, has one pass, and does not reduce.
  /// What is the same in each row may then stay in registers.
  int strip_columns = 0;
  /// A *recurrence* has one column, and one block for each row, which ends with its stores. What it stores through an
  /// access that does not move is a *carry*, which the next row may load.
  bool is_recurrence = false;
  int guard = absent;            ///< Of a recurrence: the access of a bool carry that ends the rows once it is false.
  std::vector<bool> moves_down;  ///< Of a strip or a recurrence: for each access, whether it moves from row to row.

  Key key() const;
  bool is_dense_load(const Instruction& x) const {
    return x.opcode == Opcode::load && (strides[x.slot] == Stride::unit || strides[x.slot] == Stride::prefetched);
  }
};

/// A program with its sizes.
struct Launch {
  /// Buffers of the kernel's own: partial results, and each thread's copy of values that a later pass needs.
  static constexpr int workspace = -2;
  static constexpr int row_scratch = -3;

  /// Memory that holds a dense run for each column. The program sees a transposed copy of each tile in the scratch.
  struct Transposed {
    Access memory;     ///< Where the runs start, in bytes.
    std::int64_t run;  ///< Its elements, or 0 if it has one for each row of the tile.
    std::int64_t copy_offset, copy_stride;
    int element_bytes;
    bool is_store;
  };

  Program program;
  Dims extents;                  ///< Outer axes, then rows, then columns.
  std::vector<Access> accesses;  ///< Offsets and strides are in bytes.
  std::vector<Transposed> transposed;
  std::vector<Bits> parameters;
  std::int64_t scratch_bytes = 0;
  /// Blocks of this size are independent, and any thread may run any of them.
  std::int64_t tile_rows = 1, tile_columns = 1;
  bool needs_tiles = true;  ///< If not, they only share out the work, and a lone thread may take them as one.
  std::int64_t cost = 0;    ///< In additions.
  /// The `streaming` access whose rows start anywhere, if any. A tile is then one row, to be cut where it is aligned.
  int unaligned_stream = absent;

  std::int64_t rows() const { return extents[extents.size() - 2]; }
  std::int64_t columns() const { return extents.back(); }
};

/// `buffer_name(buffer)` names the kernel's buffers.
std::string to_string(const Launch& launch, const BufferNamer& buffer_name);

}  // namespace onefold
