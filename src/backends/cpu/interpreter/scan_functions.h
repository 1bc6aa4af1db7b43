#pragma once

#include "graph/primitive_table.h"

namespace onefold {

/// Called as `function(out, terms, carry_in, carry_out, count)`. A carry has room for two elements, and is null at the
/// start of a row.
TileFunction scan_function(Reduction reduction, DType dtype);

}  // namespace onefold
