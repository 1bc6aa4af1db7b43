#pragma once

#include "backends/cpu/contraction/blocking.h"

namespace onefold::contraction {

/// One thread's share of a contraction.
struct Share {
  std::byte* const* buffers;
  bool by_columns;     ///< Which side of each item is cut, into units.
  std::int64_t unit;   ///< Its rows or columns.
  std::int64_t units;  ///< In an item.
  Range range;         ///< Of the units of the whole batch.
};

void multiply(const Blocking& blocking, const Share& share);

}  // namespace onefold::contraction
