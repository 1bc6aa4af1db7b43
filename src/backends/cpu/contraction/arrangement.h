#pragma once

#include "backends/cpu/contraction/runs.h"
#include "backends/cpu/contraction/tiles.h"
#include "compiler/ir/contraction.h"

namespace onefold::contraction {

/// The part that each axis of a contraction plays for the tiles. The lists go from the outermost axis inward.
struct Arrangement {
  int row_side;  ///< Which loader gives the rows. The other gives the panels, whose columns fill the vectors.
  Dims batch, rows, columns, depth;
  bool is_lanewise = false;  ///< The rows vary along the columns too, as in a depthwise convolution.
  int row_step = 0;          ///< Unless 0, the tiles slide along the last axis of the depth: see `TileShape`.
  bool transposes = false;   ///< The epilogue goes along the rows, so it takes each tile transposed.
};

/// The same sums in the fewest axes, with factors that the instruction set multiplies.
Contraction simplified(Contraction contraction, const InstructionSet& set);

/// The fastest, by an estimate that depends on shapes and strides alone.
Arrangement arrange(const Contraction& contraction, const InstructionSet& set);

/// Whether tiles should read rows that lie like this, in bytes, where they are.
bool suits_reading_in_place(const Layout& rows, const Layout& depth, int element_bytes);

}  // namespace onefold::contraction
