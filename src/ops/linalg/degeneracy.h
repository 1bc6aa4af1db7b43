#pragma once

#include "onefold/tensor.h"

// For the rules of operators whose results have a derivative only in part. Reverse mode sees which parts a loss uses,
// and can refuse. Forward mode cannot, so it gives those parts tangents of NaN, which go when the parts are dropped.
namespace onefold::ops {

/// The `gradient` of a result, as it is. But the result's tangent is NaN wherever `mask` is true.
Tensor without_tangent(const Tensor& gradient, const Tensor& mask);

/// Likewise, but only in a derivative that also varies `primal`. That is a second one, and never forward mode alone.
Tensor without_second_derivative(const Tensor& gradient, const Tensor& primal, const Tensor& mask);

/// `x`, as a constant wherever `mask` is true.
Tensor constant_where(const Tensor& mask, const Tensor& x);

/// A product in which zero outweighs infinity and NaN, as it does in the product's gradients.
Tensor zero_absorbing_product(const Tensor& a, const Tensor& b);

}  // namespace onefold::ops
