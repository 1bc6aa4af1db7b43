#pragma once

#include "onefold/tensor.h"

namespace onefold::ops {

/// How many terms reach each place of `shape`, where each counts as `counts`.
Tensor arrivals(const Dims& shape, const Tensor& at, const Tensor& counts, int axis);

/// `base`, with the largest or smallest of the terms that reach a place, and with `include_self` of the element there.
/// The operands are those of `primitive::scatter`. NaN propagates, and ties share the gradient.
Tensor scatter_extremes(const Tensor& base, const Tensor& at, const Tensor& terms, int axis, bool largest,
                        bool include_self);

}  // namespace onefold::ops
