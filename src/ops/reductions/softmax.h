#pragma once

#include "onefold/tensor.h"

namespace onefold::ops {

/// The sum in the dtype of `terms`, which must be too small to overflow it. The axes stay, with size 1.
Tensor row_sum(const Tensor& terms, const Dims& axes);
/// What to take from logits before `exp`. No result depends on that shift, so it is a constant to gradients.
Tensor row_max(const Tensor& x, const Dims& axes);
/// `row_max`, but 0 for a row that is all -inf, whose terms are then 0 rather than NaN.
Tensor row_shift(const Tensor& x, const Dims& axes);
/// What scales the terms of a row to a sum of 1, or 0 if they are all 0.
Tensor inverse_unless_zero(const Tensor& total);

/// `log_softmax` of float32 or float64.
Tensor log_probabilities(const Tensor& x, const Dims& axes);

/// `softmax` along the last axis, but with zeros for a row that is all -inf.
Tensor masked_softmax(const Tensor& x);

/// `masked_softmax` is terms * scale, where the terms are exp(x - shift), and add up to the total.
struct SoftmaxParts {
  Tensor shift, terms, total, scale;
};
SoftmaxParts masked_softmax_parts(const Tensor& x);

}  // namespace onefold::ops
