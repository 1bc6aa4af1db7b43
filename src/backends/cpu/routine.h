#pragma once

#include <cstddef>
#include <cstdint>

#include "core/element.h"

namespace onefold {

/// Where an access stands at the first column of a row, and how it moves. For an `iota` the address is the index.
struct Cursor {
  std::intptr_t address;
  std::int64_t row_stride;
  std::int64_t column_stride;
  std::int64_t ahead;  ///< From any element, the distance to one that the routine will reach soon.
};

/// The first value that failed a check.
struct Fault {
  bool happened = false;
  Bits value = 0;
};

/// One tile of a launch. A routine moves the cursors.
struct Tile {
  std::int64_t rows;
  std::int64_t columns;
  const Bits* parameters;
  Cursor* cursors;
  Fault* faults;  ///< One for each check.
};

/// A `Program` in a form that runs. Several threads may run it at once.
class Routine {
 public:
  virtual ~Routine() = default;
  virtual void run(const Tile& tile) const = 0;
};

}  // namespace onefold
