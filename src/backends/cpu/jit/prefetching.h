#pragma once

#include <vector>

#include "compiler/ir/program.h"

namespace onefold::jit {

/// What a pass asks for before it needs it.
struct Prefetch {
  enum class Kind : std::uint8_t {
    to_read,   ///< What the access will reach soon.
    to_write,  ///< The same.
    next_row,  ///< Only as far as the second-level cache.
  };

  int pass;  ///< The number of its first instruction.
  Kind kind;
  int instruction;  ///< A load, a gather or a store.
};

/// Without `streams`, the `streaming` stores are taken as `prefetched`.
std::vector<Prefetch> plan_prefetches(const Program& program, bool streams);

}  // namespace onefold::jit
