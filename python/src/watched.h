#pragma once

#include "onefold/interop.h"

namespace onefold::python {

/// For a reader through which no gradient flows, and which other code may call without the user's knowledge.
inline void require_unwatched(const Tensor& x, const char* reader) {
  check(!is_watched(x), ErrorKind::trace, reader, ": a gradient flows through this ", x.dtype(), x.shape(),
        " tensor, and would be cut: use Onefold's operators on it, or take its value alone with stop_gradient(x), "
        "x.item() or x.tolist()");
}

}  // namespace onefold::python
