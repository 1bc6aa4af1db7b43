#pragma once

#include <memory>
#include <span>

#include "graph/dag.h"

namespace onefold {

/// If `call` only moves its complex values, and they are all complex64, gives a call that moves each as one int64.
/// Otherwise it gives `call`. As pairs of reals, they would be taken apart and put together again.
///
/// The back end must be little-endian, and must read an int64 that is aligned to only 4 bytes.
std::shared_ptr<const Callee> move_complex_as_words(const std::shared_ptr<const Callee>& call,
                                                    std::span<DType> output_dtypes);

}  // namespace onefold
