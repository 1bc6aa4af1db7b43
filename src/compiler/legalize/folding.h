#pragma once

#include "compiler/legalize/builder.h"

namespace onefold {

/// A simpler form of an elementwise node on integers or bools, where constants decide it. Floats keep their IEEE
/// meaning, so they have none.
std::optional<int> fold_constants(Builder& builder, const Node& node);

}  // namespace onefold
