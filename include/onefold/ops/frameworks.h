// What frameworks ask of a device
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "onefold/tensor.h"

namespace onefold {

// A framework saves this in the forward pass, for its backward pass. Onefold's own `grad` does not need it. The
// operands are floating-point, and half types give float32.

/// (mean, rstd) over `axis`, where rstd is 1 / sqrt(variance + eps). These are the statistics of `layer_norm`,
/// `group_norm` and `batch_norm`. The variance need not fit the dtype.
std::array<Tensor, 2> norm_statistics(const Tensor& x, const Axes& axis = -1, bool keepdims = false,
                                      const Tensor& eps = 1e-5);
/// 1 / sqrt(mean(x^2) + eps) over `axis`, which is the factor of `rms_norm`. The squares need not fit the dtype.
Tensor inverse_rms(const Tensor& x, const Axes& axis = -1, bool keepdims = false, const Tensor& eps = 1e-5,
                   Out out = {});
/// The `logsumexp` of each query's scores in `scaled_dot_product_attention`, of shape [..., L]. A query that sees no
/// key gives -inf. Memory grows linearly with the lengths. `value` does not change the result: given that of an
/// attention in the same compiled function, the two share their work. It has the shape of `key` but for its width.
Tensor attention_logsumexp(const Tensor& query, const Tensor& key, const Tensor& attn_mask = {}, bool is_causal = false,
                           const Tensor& scale = {}, bool enable_gqa = false, const Tensor& value = {}, Out out = {});

// A framework saves this in the forward pass, for its backward pass.

/// What `nll_loss` divides by for its mean: the sum of weight[target] over the targets other than `ignore_index`.
/// Without `weight`, each counts as 1. `dtype` is floating-point, and by default that of `weight`, or float32.
Tensor nll_total_weight(const Tensor& target, const Tensor& weight = {}, std::int64_t ignore_index = -100,
                        std::optional<DType> dtype = std::nullopt);

// This is a gradient from what a framework has saved. Onefold's own `grad` starts from the input instead. `gradient` is
// that of the forward result, and has its shape.

/// The gradient of `tanh`, from its result `y`, which may be complex.
Tensor tanh_gradient(const Tensor& gradient, const Tensor& y, Out out = {});
/// The gradient of `sigmoid`, from its result `y`, which may be complex.
Tensor sigmoid_gradient(const Tensor& gradient, const Tensor& y, Out out = {});
/// The gradient of `softmax`, from its result `y`.
Tensor softmax_gradient(const Tensor& gradient, const Tensor& y, std::int64_t axis = -1, Out out = {});
/// The gradient of max pooling by `x`, whose spatial axes have `input_size`. `indices` are those that a call such as
/// `max_pool2d_with_indices` gave, and the arguments after `input_size` are that call's.
Tensor max_pool_gradient(const Tensor& gradient, const Tensor& indices, const Dims& input_size, const Dims& kernel_size,
                         const Dims& stride = {}, const Dims& padding = {0}, const Dims& dilation = {1},
                         bool ceil_mode = false, Out out = {});
/// The gradients of (x - mean) * rstd * weight + bias by `x`, `weight` and the bias, where `mean` and `rstd` are the
/// `norm_statistics` of `x` with `keepdims`. Without `mean`, `rstd` is its `inverse_rms`. `weight` broadcasts to `x`.
/// The last two results have its shape, and the dtype that it promotes to with `x`.
std::array<Tensor, 3> norm_gradients(const Tensor& gradient, const Tensor& x, /*optional*/ const Tensor& mean,
                                     const Tensor& rstd, const Tensor& weight = 1);

// PyTorch and Paddle have this, and the Array API standard does not.

/// x1 / x2, rounded toward zero. The operands and `axis` are as in `floor_divide`.
Tensor trunc_divide(const Tensor& x1, const Tensor& x2, /*keywords*/ std::int64_t axis = -1, Out out = {});
/// The complex number of this magnitude and angle. float64 gives complex128, and all else complex64.
Tensor polar(const Tensor& abs, const Tensor& angle, Out out = {});
/// result[i, j, k] = x[i, index[i, j, k], k] for axis 1, which reads where `scatter` writes. `index` has the rank of
/// `x`, and is no larger on the other axes. A negative index counts from the end, and 0-D counts as one element.
Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index, Out out = {});

}  // namespace onefold
