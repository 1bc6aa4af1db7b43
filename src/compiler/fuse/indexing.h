#pragma once

#include <optional>

#include "compiler/ir/kernel.h"

// The fuser indexes a value by the row-major number of its element, as an `Access` over the kernel's domain. Reshapes
// and elementwise work leave such an index as it is. Every other view, and every buffer, is a `Layout` to go through.

namespace onefold {

/// The place in `layout` of the element that `index` numbers, if that is still linear over the domain.
std::optional<Access> compose(const Access& index, const Dims& extents, const Layout& layout);

struct AxisSplit {
  int axis;
  std::int64_t inner_extent;
};

/// A finer domain that brings a failed `compose` nearer to success, if there is one.
std::optional<AxisSplit> helpful_split(const Access& index, const Dims& extents, const Layout& layout);

}  // namespace onefold
