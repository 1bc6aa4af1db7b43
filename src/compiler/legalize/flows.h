#pragma once

#include "compiler/legalize/builder.h"
#include "graph/flow.h"

namespace onefold {

/// Adds a call of `flow`, whose bodies are legal, on `inputs`. Returns the node of each result.
///
/// Work that is the same in every turn moves out of the bodies. A cond of a few elements that cannot fail becomes a
/// `select`.
NodeList add_legal_flow(Builder& outer, const Callee& callee, Flow flow, NodeList inputs);

}  // namespace onefold
