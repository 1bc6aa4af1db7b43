#pragma once

#include "transforms/operator_state.h"

namespace onefold {

/// Runs an operator on tensors that have data, through this thread's cache of plans.
void execute(const OperatorState& op, std::span<const Tensor> inputs, Attributes attributes, std::span<Tensor> outputs);

/// Throws unless the caller has made room for just the results that `callee` gives.
void check_output_count(const Callee& callee, std::size_t count);

}  // namespace onefold
