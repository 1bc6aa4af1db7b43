// Sums of the rows of a table, in groups whose sizes may depend on data. Such groups are cut into parts of one size,
// which fuse, and the parts are then added up.
#pragma once

#include <cstdint>

#include "onefold/tensor.h"

namespace onefold::ops {

/// For each part, its group and its number there.
struct Parts {
  Tensor group;
  Tensor number;
};

/// Deals `total` parts to groups that need `counts` of them. The last group gets the rest, numbered on from its own.
Parts dealt(const Tensor& counts, std::int64_t total);

/// Consecutive runs of a vector of positions.
struct Groups {
  Tensor bounds;            ///< Where each starts, and the last one ends.
  std::int64_t length = 0;  ///< Of each, if they are equal and cover the vector. Otherwise 0.

  static Groups even(std::int64_t count, std::int64_t length);

  std::int64_t count() const { return bounds.size() - 1; }
};

/// Groups, in parts of one length.
struct GroupsInParts {
  GroupsInParts(const Groups& groups, std::int64_t size);

  /// [parts, length]. `x` has an element for each position, and a part that is not full ends with `fill`.
  Tensor of(const Tensor& x, const Tensor& fill) const;

  Tensor group;  ///< Of each part. Undefined if the groups are the parts.

 private:
  std::int64_t length_;
  Tensor places_;
};

/// For each group, the sum of the rows of `table` at its `positions`, each times its weight. A
/// negative position is left out. The positions and the bounds must have been checked, and not be empty. The weights
/// broadcast, and the result is float32 or float64. The CPU has a routine for it.
Tensor row_sums(const Tensor& table, const Tensor& positions, const Groups& groups, const Tensor& weights = 1);

/// Adds up the rows of `sums` by their `group`, of which there are `count`. Without a `group`, each row is its own.
Tensor by_group(const Tensor& sums, const Tensor& group, std::int64_t count);

}  // namespace onefold::ops
