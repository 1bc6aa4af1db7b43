#pragma once

#include <optional>
#include <vector>

#include "compiler/capabilities.h"
#include "compiler/ir/step.h"

namespace onefold {

/// The steps that compute a graph. Buffers are numbered: the inputs, then the outputs, then the temporaries.
struct StepList {
  std::vector<Step> steps;
  std::vector<std::int64_t> buffer_bytes;  ///< For each buffer. It is 0 for the inputs and outputs.
};

/// Groups a legal graph into kernels, for inputs and outputs with these layouts. A vendor gets the kernels that
/// it takes, and all else as `Call`s.
StepList fuse(const Dag& dag, std::span<const Layout> inputs, std::span<const Layout> outputs,
              const Capabilities& capabilities = {});

}  // namespace onefold
