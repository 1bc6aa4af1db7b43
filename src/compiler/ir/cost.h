#pragma once

#include "compiler/ir/step.h"

namespace onefold {

/// In additions, to within a small factor.
double cost_of(const Step& step);

}  // namespace onefold
