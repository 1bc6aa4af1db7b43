// Normalisation
#pragma once

#include <cstdint>

#include "onefold/tensor.h"

namespace onefold {

// It normalises over the last axis, or over as many trailing axes as `weight` has, which has the shape of those axes.
// The result has the dtype of `x`, or float32 for integers. No intermediate overflows.

/// x / sqrt(mean(x^2) + eps) * weight. Without `eps`, it is the machine epsilon of float32, or of float64 for float64.
Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& eps = {}, Out out = {});
/// (x - mean(x)) / sqrt(var(x) + eps) * weight + bias. `bias` is like `weight`, and gives the axes if it comes alone.
Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {}, const Tensor& eps = 1e-5,
                  Out out = {});

// The formula is (x - mean) / sqrt(variance + eps) * weight + bias, for a floating-point `x` of shape [N, C, ...]. The
// weight, the bias and any running statistics are optional, have shape [C], and may have another dtype.

/// Normalises over each sample's `num_groups` runs of consecutive channels.
Tensor group_norm(const Tensor& x, std::int64_t num_groups, const Tensor& weight = {}, const Tensor& bias = {},
                  const Tensor& eps = 1e-5, Out out = {});
/// Normalises each channel. Without `training`, the running statistics are the mean and the variance. With it, those
/// are taken over all axes but the channels, which must not span just one element. Running statistics, if given, are
/// then written in place, as constants to gradients: each becomes (1 - momentum) * itself + momentum * the mean, or the
/// unbiased variance. Pass them to a compiled function as arguments, since it cannot write to what it captures.
Tensor batch_norm(const Tensor& x, /*optional, maybe written*/ const Tensor& running_mean,
                  /*optional, maybe written*/ const Tensor& running_var, const Tensor& weight = {},
                  const Tensor& bias = {}, bool training = false, const Tensor& momentum = 0.1,
                  const Tensor& eps = 1e-5, Out out = {});
/// `batch_norm` of each sample by itself, with `use_input_stats` for `training`. The running statistics follow the
/// average over the samples.
Tensor instance_norm(const Tensor& x, /*maybe written*/ const Tensor& running_mean = {},
                     /*maybe written*/ const Tensor& running_var = {}, const Tensor& weight = {},
                     const Tensor& bias = {}, bool use_input_stats = true, const Tensor& momentum = 0.1,
                     const Tensor& eps = 1e-5, Out out = {});

// A norm need not fit the dtype.

/// x / max(norm, eps), with the `p`-norm of the floating-point `x` over `axis`.
Tensor normalize(const Tensor& x, double p = 2, const Axes& axis = 1, const Tensor& eps = 1e-12, Out out = {});
/// The sum along `axis` of normalize(x1) * normalize(x2), after they broadcast.
Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, std::int64_t axis = 1, const Tensor& eps = 1e-8,
                         Out out = {});

}  // namespace onefold
