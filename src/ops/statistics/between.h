#pragma once

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/logic.h"

namespace onefold::ops {

/// The point a share `t` of the way from `a` to `b`, for t in [0, 1). It stays between them, also if one is infinite or
/// their difference overflows, and at 0 it is `a` whatever `b` is.
inline Tensor between(const Tensor& a, const Tensor& b, const Tensor& t) {
  const Tensor gap = b - a;
  const Tensor from_nearer_end = where(t < 0.5, a + t * gap, b - (1 - t) * gap);
  return where(isfinite(gap), from_nearer_end, where(t == 0, a, (1 - t) * a + t * b));
}

}  // namespace onefold::ops
