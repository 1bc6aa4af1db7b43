// Complex numbers
#pragma once

#include "onefold/tensor.h"

namespace onefold {

// The result is a new tensor, not a view. A real tensor counts as one whose imaginary parts are 0.

/// The real parts.
Tensor real(const Tensor& x, Out out = {});
/// The imaginary parts.
Tensor imag(const Tensor& x, Out out = {});
/// `x`, with its imaginary parts negated.
Tensor conj(const Tensor& x, Out out = {});
/// atan2(imag(x), real(x)), in [-pi, pi]. Integers give float32. The gradient at 0 is 0.
Tensor angle(const Tensor& x, Out out = {});

// The operands are real, and are promoted and broadcast.

/// real + imag * i, exactly, even of infinities and NaN. float64 gives complex128, and all else complex64.
Tensor complex(const Tensor& real, const Tensor& imag, Out out = {});

}  // namespace onefold
