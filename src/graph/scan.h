#pragma once

#include "graph/primitive_table.h"

namespace onefold {

/// A scan's attributes are its axis, and its reduction unless that is a sum.
inline Reduction reduction_of_scan(Attributes attributes) {
  return attributes.size() > 1 ? static_cast<Reduction>(attributes[1]) : Reduction::sum;
}

}  // namespace onefold
