#pragma once

#include "onefold/tensor.h"
#include "ops/support/sample_operands.h"

namespace onefold::ops {

/// The checked operands of A X = B, in the dtype that they are computed in. Without `left`, they are those of X A = B,
/// and the caller solves A^H X^H = B^H.
class System {
 public:
  System(const Tensor& a, const Tensor& b, bool left);

  /// The result, from the solutions for `columns`.
  Tensor solution(const Tensor& x) const;

  Tensor matrix;
  Tensor columns;
  DType dtype;  ///< Of the result.

 private:
  bool is_vector_;
  bool left_;
};

}  // namespace onefold::ops

namespace onefold::sampling {

[[gnu::cold]] Operands square_systems(const Dims& s);

}  // namespace onefold::sampling
