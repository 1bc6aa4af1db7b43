#pragma once

#include <span>

#include "graph/dag.h"

namespace onefold {

/// A call that does the work of `call` on pairs of reals. It is `call` itself if no value is complex.
///
/// The layouts and `output_dtypes` are those of the caller's memory. Each complex one is changed to describe the same
/// memory as reals, with a last axis that holds the two parts. One buffer lets the parts share a kernel.
std::shared_ptr<const Callee> lower_complex(const std::shared_ptr<const Callee>& call, std::span<Layout> inputs,
                                            std::span<Layout> outputs, std::span<DType> output_dtypes);

}  // namespace onefold
