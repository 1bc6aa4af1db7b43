#pragma once

#include "graph/dag.h"

namespace onefold {

/// May take the place of a primitive or a composite in `replay`. It fills the results, or else returns false.
using Interpreter = std::function<bool(const Node& node, const Tensors& operands, std::span<Tensor> results)>;

/// Calls each node of `dag` on `inputs`, which include its captures.
Tensors replay(const Dag& dag, std::span<const Tensor> inputs, const Interpreter& interpreter = nullptr);

/// An operator whose definition is `dag`. See `Callee` for `transparent`.
std::shared_ptr<const OperatorState> operator_for(Dag dag, std::string name, bool transparent,
                                                  Operator::Rule rule = nullptr);

}  // namespace onefold
