#pragma once

#include "compiler/legalize/builder.h"

namespace onefold {

/// A scan as elementwise rounds. After each, an element has taken in twice as many of those before it.
int scan_by_doubling(Builder& builder, int x, Attributes attributes);

}  // namespace onefold
