#pragma once

#include <vector>

#include "graph/dag.h"

namespace onefold {

/// Takes from a legal graph the work on host numbers alone, which a device would do slowly or, in float64, not at all.
///
/// The result has the inputs of `dag`. Its outputs are those of `dag` that `is_number_output` marks (the others are
/// absent), and then the single elements that `dag` now takes as further inputs.
Dag extract_host_work(Dag& dag, const std::vector<bool>& is_number_input, const std::vector<bool>& is_number_output);

}  // namespace onefold
