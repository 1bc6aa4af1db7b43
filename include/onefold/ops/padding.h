// Padding
#pragma once

#include <string_view>

#include "onefold/tensor.h"

namespace onefold {

/// Adds elements around up to six of the last axes. `pad` has pairs of widths, before and after, and starts with the
/// last axis. A negative width removes elements. For 1 2 3 and widths of 2, the modes give:
///
///     "constant"   v v 1 2 3 v v   where v is `value`, a number or 0-D, converted as `astype` does. It is 0 if absent.
///     "reflect"    3 2 1 2 3 2 1   A width must be less than the size.
///     "replicate"  1 1 1 2 3 3 3
///     "circular"   2 3 1 2 3 1 2   A width must be at most the size that is left after removing elements.
Tensor pad(const Tensor& x, const Dims& pad, std::string_view mode = "constant", const Tensor& value = {},
           Out out = {});

}  // namespace onefold
