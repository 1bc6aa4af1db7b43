#pragma once

#include <vector>

#include "transforms/operator_state.h"

// Which elements the gradient of a call reads. A tape need not keep the others, nor mind a write to them.
namespace onefold {

// These two trace nothing, and err toward true.
bool may_read_input(const OperatorState& op, Attributes attributes, std::size_t position);
bool may_read_outputs(const OperatorState& op, Attributes attributes);

/// A flag for each input, and then one for each output.
std::vector<bool> tensors_read(const OperatorState& op, const Backward& call);

/// The same, before any gradient is known: `call.gradients` are the call's results. It runs none of the user's rules.
std::vector<bool> inputs_read_by_any_gradient(const OperatorState& op, Backward call);

}  // namespace onefold
