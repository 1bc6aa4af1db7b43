#pragma once

#include <optional>

#include "compiler/legalize/builder.h"

namespace onefold {

/// `a + b` as a scatter onto one of them, if the other is zeros with a scatter added, as the gradient of a gather is. A
/// loop can then add to its sum in place, at the cost of the updates alone. It may change the order of additions.
std::optional<int> add_by_scatter(Builder& builder, int a, int b);

}  // namespace onefold
