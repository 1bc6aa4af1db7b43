#pragma once

#include "onefold/tensor.h"

namespace onefold::ops {

/// Throws if the elements have no order.
inline void check_ordered(const Tensor& x) {
  check(!is_complex(x.dtype()), ErrorKind::dtype, "the dtype must be real, got ", x.dtype());
}

}  // namespace onefold::ops
