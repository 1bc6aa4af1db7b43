#pragma once

#include "transforms/operator_state.h"
#include "transforms/write_log.h"

namespace onefold {

/// The gradient of each input of one call. Undefined means zero, or not needed.
/// Throws if a tensor that the operator captured has been written to since `time`, when the call was made.
Tensors input_gradients(const OperatorState& op, const Backward& call, WriteLog::Time time);

[[noreturn]] void fail_as_written(const OperatorState& op);

/// See `OperatorState::backward`.
std::shared_ptr<const OperatorState> make_backward(const OperatorState& forward);

/// The inputs and attributes that such a composite takes.
std::pair<Tensors, Key> backward_arguments(const Backward& call);

/// The derivative rule of a primitive.
Tensors primitive_gradients(Primitive primitive, const Backward& call);

/// Undoes the broadcasting and promotion that took `input` to `gradient`'s shape and dtype.
Tensor fit_gradient(const Tensor& gradient, const Tensor& input);

}  // namespace onefold
