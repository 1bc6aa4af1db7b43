#pragma once

#include "graph/fourier.h"
#include "onefold/tensor.h"

namespace onefold::ops {

/// The composite that `FourierProblem` describes. `imag` is undefined for zeros. It holds no complex value, so a back
/// end may take it whole.
Tensor fourier_transform(const Tensor& real, const Tensor& imag, const FourierProblem& problem);

/// For each term of half a spectrum of `length` reals, whether its conjugate is another term.
Tensor has_partner(std::int64_t length);

}  // namespace onefold::ops
