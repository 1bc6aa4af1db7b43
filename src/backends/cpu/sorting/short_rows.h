// Rows that are sorted side by side, one to each lane of a vector.
#pragma once

#include <span>

#include "backends/cpu/sorting/rows.h"

namespace onefold::sorting {

/// Rows that are `spacing` bytes apart.
struct RowGroup {
  Row first;
  std::int64_t spacing;
  int count;

  Row row(int index) const { return {first.data + index * spacing, first.stride, first.length}; }
};

/// The groups of a block have at most a row for each lane, in all.
struct Block {
  std::span<const RowGroup> sources, results;
  std::byte* scratch;  ///< Aligned, with `scratch_bytes`.
};

std::int64_t scratch_bytes(const Kernels& kernels, std::int64_t length);

void sort_values(const Order& order, const Block& block);
/// A result may be shorter than its source. It then gets the first positions.
void sort_positions(const Order& order, const Block& block);

}  // namespace onefold::sorting
