#pragma once

#include <string>
#include <vector>

#include "graph/dag.h"

namespace onefold {

/// Calls the primitives of `dag` on `inputs`, and of its composites but those named in `keep`. Half types get the casts
/// that a composite implies, so the values are those of `dag`. See `Callee` for `transparent`.
Tensors replay_decomposed(const Dag& dag, std::span<const Tensor> inputs, bool transparent,
                          const std::vector<std::string>& keep);

}  // namespace onefold
