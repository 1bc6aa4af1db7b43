#pragma once

#include <cstdint>
#include <string_view>

#include "onefold/tensor.h"

namespace onefold {

/// max(x, 0). NaN propagates, and the gradient at 0 is 0.
Tensor relu(const Tensor& x, Out out = {});

// From here on, integers give float32. The elementwise functions and their gradients take their limits at infinity.

/// 1 / (1 + exp(-x)).
Tensor sigmoid(const Tensor& x, Out out = {});
/// log(1 + exp(x)).
Tensor softplus(const Tensor& x, Out out = {});
/// x * sigmoid(x).
Tensor silu(const Tensor& x, Out out = {});
/// x times the normal distribution function of x. `approximate` is "none" or "tanh".
Tensor gelu(const Tensor& x, std::string_view approximate = "none", Out out = {});

/// exp(x) / sum(exp(x)) along `axis`. A row that is all -inf, or holds +inf or NaN, gives NaN.
Tensor softmax(const Tensor& x, std::int64_t axis = -1, Out out = {});
/// log(softmax(x)), without its underflow.
Tensor log_softmax(const Tensor& x, std::int64_t axis = -1, Out out = {});
/// log(sum(exp(x))), without its overflow. A row that is empty or all -inf gives -inf.
Tensor logsumexp(const Tensor& x, const Axes& axis = all_axes, bool keepdims = false, Out out = {});

}  // namespace onefold
