#pragma once

#include "ops/random/threefry.h"

namespace onefold::ops {

/// What `dropout` works out from its probability, for values of float32 or float64.
struct Dropout {
  Tensor kept;  ///< The share of elements that stay, as float32.
  Tensor scale;

  static Dropout of(const Tensor& p, DType dtype);

  /// `words` are the random bits of the elements of `x`.
  Tensor operator()(const Tensor& x, const Words& words) const;
};

}  // namespace onefold::ops
