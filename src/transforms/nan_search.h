// The library's side of <onefold/debug_nans.h>.
#pragma once

#include <atomic>

#include "transforms/operator_state.h"

namespace onefold {

/// Reading it first spares a plain call the look-up of a thread's own variable.
inline std::atomic<int> threads_seeking_nans = 0;

bool this_thread_seeks_nans();

inline bool is_seeking_nans() {
  return threads_seeking_nans.load(std::memory_order_relaxed) > 0 && this_thread_seeks_nans();
}

/// `execute`, but it throws if the operator, or one of a compiled function's, makes a NaN.
void execute_seeking_nans(const OperatorState& op, std::span<const Tensor> inputs, Attributes attributes,
                          std::span<Tensor> outputs);

}  // namespace onefold
