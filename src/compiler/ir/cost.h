#pragma once

#include "compiler/ir/step.h"

namespace onefold {

/// In additions, to within a small factor. It decides how many threads a step gets, and whether a plan is long work.
/// A kernel's threads go by `Launch::cost`, which leaves out the work that scheduling takes out of its loops.
std::int64_t cost_of(const Step& step);

}  // namespace onefold
