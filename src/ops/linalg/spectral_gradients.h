#pragma once

#include "onefold/tensor.h"

// The gradients of the eigenvalue and singular value decompositions. Each takes the matrix, its factors and their
// gradients, of which any but one may be undefined. Vectors are columns, and nothing is of a half type.
namespace onefold::ops {

/// A factor, and its gradient.
struct Factor {
  Tensor value;
  Tensor gradient;
  bool was_half = false;  ///< Whether the loss saw it rounded to a half type.
};

Tensor eigh_gradient(const Tensor& x, const Factor& values, const Factor& vectors);
Tensor eig_gradient(const Factor& values, const Factor& vectors);
/// Of the reduced SVD of a matrix that is neither wide nor empty.
Tensor svd_gradient(const Tensor& x, const Factor& u, const Factor& s, const Factor& v);

}  // namespace onefold::ops
