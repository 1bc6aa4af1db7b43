// Forward mode for a function whose pullback fails, because it has a while_loop.
#pragma once

#include "onefold/transforms.h"

namespace onefold {

/// What a pullback throws when it reaches a while_loop.
class NoReverseMode : public Error {
 public:
  NoReverseMode();
};

/// Traces `function`, and takes the tangents forward through its graph, node by node.
Jvp jvp_by_nodes(const Function& function, const Tensors& primals, const Tensors& tangents);

}  // namespace onefold
