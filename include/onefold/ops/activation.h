// Activations
#pragma once

#include <cstdint>
#include <string_view>

#include "onefold/tensor.h"

namespace onefold {

/// max(x, 0), in the dtype of `x`. NaN propagates, and the gradient at 0 is 0.
Tensor relu(const Tensor& x, Out out = {});
/// min(max(x, 0), 6), in the dtype of `x`. NaN propagates, and the gradient at 0 and at 6 is 0.
Tensor relu6(const Tensor& x, Out out = {});

// Integers give float32. The result and its gradient take their limits at infinity.

/// 1 / (1 + exp(-x)).
Tensor sigmoid(const Tensor& x, Out out = {});
/// log(sigmoid(x)), without its underflow.
Tensor logsigmoid(const Tensor& x, Out out = {});
/// x / (1 + |x|).
Tensor softsign(const Tensor& x, Out out = {});
/// x - tanh(x), accurate near 0.
Tensor tanhshrink(const Tensor& x, Out out = {});
/// x * tanh(softplus(x)).
Tensor mish(const Tensor& x, Out out = {});
/// x * sigmoid(x).
Tensor silu(const Tensor& x, Out out = {});
/// x times the normal distribution function of x. `approximate` is "none" or "tanh".
Tensor gelu(const Tensor& x, std::string_view approximate = "none", Out out = {});
/// 1.0507... * elu(x, 1.6732...), which keeps a mean of 0 and a variance of 1.
Tensor selu(const Tensor& x, Out out = {});
/// x / 6 + 1 / 2, held between 0 and 1. NaN propagates, and the gradient at -3 and at 3 is 0.
Tensor hardsigmoid(const Tensor& x, Out out = {});
/// x * hardsigmoid(x). The gradient is 0 at -3, and 1 at 3.
Tensor hardswish(const Tensor& x, Out out = {});

// Integers give float32, and NaN propagates. The result and its gradient take their limits at infinity. A parameter is
// a number, whose range is checked, or a tensor that is promoted with `x` and gets a gradient. But for the weight of
// `prelu`, it broadcasts with `x`.

/// log(1 + exp(beta * x)) / beta, without its overflow. If `threshold` is given, it is `x` where beta * x is over that.
/// `beta` must not be 0.
Tensor softplus(const Tensor& x, const Tensor& beta = 1.0, const Tensor& threshold = {}, Out out = {});
/// `x` where it is positive, and negative_slope * x elsewhere. The gradient at 0 is `negative_slope`.
Tensor leaky_relu(const Tensor& x, const Tensor& negative_slope = 0.01, Out out = {});
/// `x` where it is positive, and weight * x elsewhere. `weight` has one element, or is a vector with one for each
/// channel, which is axis 1. The gradient at 0 is `weight`.
Tensor prelu(const Tensor& x, const Tensor& weight, Out out = {});
/// `x` where it is positive, and alpha * (exp(x) - 1) elsewhere. The gradient at 0 is `alpha`.
Tensor elu(const Tensor& x, const Tensor& alpha = 1.0, Out out = {});
/// `x` where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere. `alpha` must not be 0.
Tensor celu(const Tensor& x, const Tensor& alpha = 1.0, Out out = {});
/// `x` held between `min_val` and `max_val`, which must be in that order. The gradient of `x` at both is 0.
Tensor hardtanh(const Tensor& x, const Tensor& min_val = -1.0, const Tensor& max_val = 1.0, Out out = {});
/// 0 where |x| <= lambd, and `x` elsewhere. The gradient at the two edges is 0.
Tensor hardshrink(const Tensor& x, const Tensor& lambd = 0.5, Out out = {});
/// `x` moved toward 0 by `lambd`, but not past it. `lambd` must not be negative. The gradient at the two kinks is 0.
Tensor softshrink(const Tensor& x, const Tensor& lambd = 0.5, Out out = {});
/// `value` where x <= threshold, and `x` elsewhere. The gradient of `x` at the threshold is 0.
Tensor threshold(const Tensor& x, const Tensor& threshold, const Tensor& value, Out out = {});

// Integers give float32.

/// a * sigmoid(b), for the first half a and the second half b of `axis`, whose size must be even.
Tensor glu(const Tensor& x, std::int64_t axis = -1, Out out = {});
/// exp(x) / sum(exp(x)) along `axis`, without its overflow. A row that is all -inf, or holds +inf or NaN, gives NaN.
/// The gradient at -inf is 0.
Tensor softmax(const Tensor& x, std::int64_t axis = -1, Out out = {});
/// log(softmax(x)), without its underflow, and accurate where `softmax` is near 1.
Tensor log_softmax(const Tensor& x, std::int64_t axis = -1, Out out = {});
/// log(sum(exp(x))), without its overflow. A row that is empty or all -inf gives -inf. The gradient at -inf is 0.
Tensor logsumexp(const Tensor& x, const Axes& axis = all_axes, /*keywords*/ bool keepdims = false, Out out = {});

}  // namespace onefold
