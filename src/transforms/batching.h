#pragma once

#include "transforms/operator_state.h"

// A value that differs between the items of a batch has one more axis, the first, than its graph says. Any other value
// is computed once.

namespace onefold {

/// `replay`, for each item of the batch.
Tensors replay_batched(const Dag& dag, std::span<const Tensor> inputs, std::int64_t batch_size);

/// `x`, which stands for a value of `rank` axes, with the batch's axis even if it does not differ between items.
Tensor with_batch(const Tensor& x, int rank, std::int64_t batch_size);

/// Something to trace in place of one item of `x`.
Tensor item_of(const Tensor& x);

/// See `OperatorState::batched`. Its attributes are those of `single`, then a flag for each input that has the batch's
/// axis, then the batch's size.
std::shared_ptr<const OperatorState> make_batched(const OperatorState& single);

}  // namespace onefold
