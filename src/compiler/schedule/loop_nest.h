#pragma once

#include <functional>

#include "compiler/ir/program.h"

namespace onefold {

struct LaunchOptions {
  /// Whether loads may be `prefetched`.
  bool prefetches = false;
  /// How to store to the dense rows of a buffer, at best. Only an aligned one may be `streaming`.
  std::function<Stride(int)> dense_store = [](int /*buffer*/) { return Stride::unit; };
  /// A value that costs more than this is kept in `Launch::row_scratch` for a later pass.
  int most_cost_to_recompute = 7;
  /// Whether `Launch::transposed` may be used, for elements of 4 and 8 bytes.
  bool transposes_tiles = false;
};

/// Orders a kernel's instructions into passes over its last axis, which is its only reduced axis if it has one.
Launch make_launch(Kernel kernel, const LaunchOptions& options);

}  // namespace onefold
