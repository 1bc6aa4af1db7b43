// Losses
#pragma once

#include <cstdint>
#include <string_view>

#include "onefold/tensor.h"

// The input is floating-point. `reduction` is "mean" or "sum", which give a 0-D result, or "none", which keeps each
// term. The mean of no terms is NaN. A weight or probability of 0 makes its term 0, even where the other factor is
// infinite.
namespace onefold {

// `input` is [C] or [N, C, ...], and class indices are integers of that shape without C. Each lies in
// [0, C) or equals `ignore_index`, and any other is an error. An ignored position adds nothing, whatever its input.
// `weight` is [C], and "mean" divides by the sum of the weights of the targets that are not ignored.

/// -weight[target] * log_softmax(input)[target]. A floating-point `target` has the shape of `input` and holds
/// probabilities; "mean" then divides by the number of positions. `label_smoothing` is the share of each target that is
/// spread evenly over the classes. A logit may be -inf: its class adds nothing where its probability or weight is 0.
Tensor cross_entropy(const Tensor& input, const Tensor& target, const Tensor& weight = {},
                     /*keywords*/ std::int64_t ignore_index = -100, std::string_view reduction = "mean",
                     const Tensor& label_smoothing = 0.0, Out out = {});
/// -weight[target] * input[target].
Tensor nll_loss(const Tensor& input, const Tensor& target, const Tensor& weight = {},
                /*keywords*/ std::int64_t ignore_index = -100, std::string_view reduction = "mean", Out out = {});

// There is a term for each element of `input`. The target and the weights must broadcast to its shape, so
// [N] against [N, 1] is an error. The result has the dtype that `input` and `target` promote to.

/// (input - target)^2.
Tensor mse_loss(const Tensor& input, const Tensor& target, /*keywords*/ std::string_view reduction = "mean",
                Out out = {});
/// |input - target|.
Tensor l1_loss(const Tensor& input, const Tensor& target, /*keywords*/ std::string_view reduction = "mean",
               Out out = {});
/// With d = input - target: d^2 / (2 beta) where |d| < beta, and |d| - beta / 2 elsewhere.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, /*keywords*/ std::string_view reduction = "mean",
                      const Tensor& beta = 1.0, Out out = {});
/// With d = input - target: d^2 / 2 where |d| < delta, and delta * (|d| - delta / 2) elsewhere.
Tensor huber_loss(const Tensor& input, const Tensor& target, /*keywords*/ std::string_view reduction = "mean",
                  const Tensor& delta = 1.0, Out out = {});
/// -weight * (target * log(input) + (1 - target) * log(1 - input)). As in PyTorch, each log is at least -100 and the
/// gradient divides by at least 1e-12. An input or a target outside [0, 1] is an error.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const Tensor& weight = {},
                            /*keywords*/ std::string_view reduction = "mean", Out out = {});
/// weight * (pos_weight * target * softplus(-input) + (1 - target) * softplus(input)).
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target, const Tensor& weight = {},
                                        /*keywords*/ std::string_view reduction = "mean", const Tensor& pos_weight = {},
                                        Out out = {});
/// `binary_cross_entropy_with_logits`, with each term times (1 - q)^gamma, where q is the probability that the logit
/// gives to its target. Unless `alpha` is negative, a target of 1 also has the weight `alpha`, and one of 0 has
/// 1 - alpha. `alpha` is at most 1, and `gamma` at least 0. A target outside [0, 1] is an error.
Tensor sigmoid_focal_loss(const Tensor& input, const Tensor& target, double alpha = 0.25, double gamma = 2,
                          std::string_view reduction = "none", Out out = {});
/// target * (log(target) - input), for log-probabilities `input`. With `log_target`, the target is given as its log.
/// The reduction "batchmean" divides the sum by the size of the first axis, which gives the divergence of each sample.
Tensor kl_div(const Tensor& input, const Tensor& target, /*keywords*/ std::string_view reduction = "mean",
              bool log_target = false, Out out = {});
/// rate - target * log(rate), where the rate is exp(input), or `input` without `log_input`; the log then has `eps`
/// added to its argument. `full` adds Stirling's approximation of log(target!) where the target is over 1.
Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, bool log_input = true, bool full = false,
                        /*keywords*/ const Tensor& eps = 1e-8, std::string_view reduction = "mean", Out out = {});
/// (log(var) + (input - target)^2 / var) / 2, and log(2 pi) / 2 more with `full`. `var` may also have the shape of
/// `input` without its last axis. One below `eps` counts as `eps` but keeps its gradient, and a negative one is an
/// error.
Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, const Tensor& var, bool full = false,
                         /*keywords*/ const Tensor& eps = 1e-6, std::string_view reduction = "mean", Out out = {});

// Each input must broadcast to the first.

/// max(0, margin - target * (input1 - input2)), for a target of 1 or -1 that broadcasts to the terms.
Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target, const Tensor& margin = 0.0,
                           /*keywords*/ std::string_view reduction = "mean", Out out = {});
/// With c the `cosine_similarity` along the last axis, at eps 1e-6: 1 - c where the target is 1, max(0, c - margin)
/// where it is -1, and 0 where it is 0. The target broadcasts to the terms, and any other value is an error.
Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                             const Tensor& margin = 0.0, /*keywords*/ std::string_view reduction = "mean",
                             Out out = {});
/// max(0, margin + D(anchor, positive) - D(anchor, negative)), where D(a, b) is the `p`-norm of a - b + eps along the
/// last axis. With `swap`, D(positive, negative) takes the last one's place where it is smaller.
Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           const Tensor& margin = 1.0, double p = 2, const Tensor& eps = 1e-6, bool swap = false,
                           /*keywords*/ std::string_view reduction = "mean", Out out = {});

}  // namespace onefold
