// Vector norms
#pragma once

#include <cstdint>

#include "onefold/tensor.h"

namespace onefold {

namespace linalg {

/// (sum |x|^ord)^(1/ord), with no overflow or underflow when the result fits. Order 0 counts the nonzero elements, and
/// orders inf and -inf give the largest and smallest magnitude. Integers give float32, and complex numbers the dtype of
/// their parts.
///
/// An empty axis gives 0, and is an error for a negative or infinite order. The gradient is 0 at an element that is 0
/// and wherever the norm is 0. Ties in the infinite orders share it.
Tensor vector_norm(const Tensor& x, /*keywords*/ const Axes& axis = all_axes, bool keepdims = false, double ord = 2,
                   Out out = {});

}  // namespace linalg

/// `linalg::vector_norm` with Paddle's parameters: over one axis, or over all with `asvector`. `epsilon` has no effect.
Tensor p_norm(const Tensor& x, double porder = 2, std::int64_t axis = -1, double epsilon = 1e-12, bool keepdim = false,
              bool asvector = false, Out out = {});

/// The `p`-norm of the difference between each row of `x1` [..., m, k] and each row of `x2` [..., n, k], in shape
/// [..., m, n]. The leading axes broadcast, and `p` is not negative. Integers give float32. It subtracts, and so keeps
/// the digits that a form with matrix products loses. Gradients are those of `linalg::vector_norm`.
Tensor cdist(const Tensor& x1, const Tensor& x2, double p = 2, Out out = {});

}  // namespace onefold
