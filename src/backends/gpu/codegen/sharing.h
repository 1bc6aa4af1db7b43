#pragma once

#include "backends/gpu/codegen/writer.h"

namespace onefold::gpu {

/// A variable that holds one thread's part of a reduction.
struct Partial {
  std::string name;
  Reduction reduction;
  DType dtype;
};

void join(Writer& w, const Partial& partial, const std::string& term);

/// Leaves each whole result with every `member` of a `team`, as the kernel names them: by shuffles among `warp`
/// members, and then through shared memory.
void share(Writer& w, std::span<const Partial> partials, int team, int warp);

}  // namespace onefold::gpu
