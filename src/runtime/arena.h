#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace onefold {

/// Memory that is needed from one step to another, both included.
struct Lifetime {
  std::int64_t bytes;
  int first, last;
};

/// Offsets within one block of memory, at which what is not live together shares space.
struct ArenaPlan {
  std::vector<std::int64_t> offsets;
  std::int64_t bytes = 0;
};

ArenaPlan plan_arena(std::span<const Lifetime> lifetimes);

}  // namespace onefold
