#pragma once

#include "compiler/step.h"

namespace onefold {

/// In additions, to within a small factor.
double rough_cost(const Step& step);

}  // namespace onefold
