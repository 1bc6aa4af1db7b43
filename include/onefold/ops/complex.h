#pragma once

#include "onefold/tensor.h"

namespace onefold {

// The results are new tensors, not views. A tensor that is not complex counts as one whose imaginary parts are 0.

Tensor real(const Tensor& x, Out out = {});
Tensor imag(const Tensor& x, Out out = {});
/// `x`, with its imaginary parts negated.
Tensor conj(const Tensor& x, Out out = {});
/// atan2(imag(x), real(x)), in [-pi, pi]. Integers give float32. The gradient at 0 is 0.
Tensor angle(const Tensor& x, Out out = {});

/// real + imag * i, exactly, even of infinities and NaN. The operands are real, and are promoted and broadcast. float64
/// gives complex128, and all else complex64.
Tensor complex(const Tensor& real, const Tensor& imag, Out out = {});

}  // namespace onefold
