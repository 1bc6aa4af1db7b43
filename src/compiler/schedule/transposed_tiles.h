#pragma once

#include "compiler/ir/program.h"

namespace onefold {

/// Points strided loads and stores at dense copies in the scratch, where whole tiles can be transposed instead. If
/// there are any, it returns true and sets the launch's `transposed`, `scratch_bytes` and the size of its tiles. The
/// kernel has rows and columns.
bool transpose_tiles(Kernel& kernel, Launch& launch);

}  // namespace onefold
