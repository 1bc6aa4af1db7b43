#include "backends/cpu/copying.h"

#include <cstring>

namespace onefold {
namespace {

constexpr std::int64_t least_bytes = 16 << 10;

class Copy final : public Routine {
 public:
  Copy(std::shared_ptr<const Routine> for_short_rows, int from, int to)
      : for_short_rows_(std::move(for_short_rows)), from_(from), to_(to) {}

  void run(const Tile& tile) const override {
    const Cursor& from = tile.cursors[from_];
    const Cursor& to = tile.cursors[to_];
    const std::int64_t bytes = tile.columns * to.column_stride;
    if (bytes < least_bytes) return for_short_rows_->run(tile);
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      std::memmove(reinterpret_cast<void*>(to.address + row * to.row_stride),
                   reinterpret_cast<const void*>(from.address + row * from.row_stride), bytes);
    }
  }

 private:
  std::shared_ptr<const Routine> for_short_rows_;
  int from_, to_;
};

}  // namespace

std::shared_ptr<const Routine> with_library_copies(std::shared_ptr<const Routine> routine, const Program& program) {
  if (!routine || program.code.size() != 2) return routine;
  const Instruction& load = program.code[0];
  const Instruction& store = program.code[1];
  // A borrowed bool may hold any byte, and its copy must not.
  const bool copies = program.is_dense_load(load) && load.dtype != DType::bool_ && store.opcode == Opcode::store &&
                      program.strides[store.slot] == Stride::unit;
  return copies ? std::make_shared<const Copy>(std::move(routine), load.slot, store.slot) : routine;
}

}  // namespace onefold
