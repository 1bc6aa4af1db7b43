// Sequences
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "onefold/tensor.h"

// Time is the first axis. The steps are one loop, so the time to compile does not grow with their count.
namespace onefold {

/// The connectionist temporal classification loss: -log of the total probability of the paths through `log_probs`
/// [T, N, C] that give each target, once repeats are merged and then the class `blank` is dropped.
///
/// `targets` is [N, S], padded with any integers, or a vector of them all end to end. The two lengths are integers of
/// shape [N]. A label outside [0, C), or a length that passes its axis, is an error. For one sequence, `log_probs` may
/// be [T, C]. `reduction` is "none", "sum", or "mean", which first divides each loss by its target's length, or by 1.
///
/// A target that no path gives has the loss inf, or 0 with `zero_infinity`, and a gradient of 0. The gradient is that
/// of this definition. PyTorch adds exp(log_probs) to it, which makes no difference behind a `log_softmax`.
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, /*keywords*/ std::int64_t blank = 0, std::string_view reduction = "mean",
                bool zero_infinity = false, Out out = {});

// It is one layer in one direction, with PyTorch's parameters. `x` is [T, batch..., in], `weight_ih` is
// [gates * H, in], `weight_hh` is [gates * H, H], and each optional bias is [gates * H]. A first state broadcasts to
// [batch..., H], and is 0 if absent. The output is `hidden` after each step, in shape [T, batch..., H]. With `reverse`,
// the steps go from the last to the first. The integer `lengths`, [batch...], say where each sequence ends: later steps
// leave its state alone, and give an output of 0.

/// (output, hidden, cell) of a long short-term memory. At each step,
///
///     i, f, g, o = the quarters of linear(x, weight_ih, bias_ih) + linear(hidden, weight_hh, bias_hh)
///     cell = sigmoid(f) * cell + sigmoid(i) * tanh(g)
///     hidden = sigmoid(o) * tanh(cell)
std::array<Tensor, 3> lstm(const Tensor& x, const Tensor& weight_ih, const Tensor& weight_hh,
                           const Tensor& bias_ih = {}, const Tensor& bias_hh = {},
                           /*keywords*/ const Tensor& hidden = {}, const Tensor& cell = {}, const Tensor& lengths = {},
                           bool reverse = false);
/// (output, hidden) of a gated recurrent unit. At each step,
///
///     a, b, c = the thirds of linear(x, weight_ih, bias_ih)
///     d, e, f = the thirds of linear(hidden, weight_hh, bias_hh)
///     hidden = (1 - sigmoid(b + e)) * tanh(c + sigmoid(a + d) * f) + sigmoid(b + e) * hidden
std::array<Tensor, 2> gru(const Tensor& x, const Tensor& weight_ih, const Tensor& weight_hh, const Tensor& bias_ih = {},
                          const Tensor& bias_hh = {}, /*keywords*/ const Tensor& hidden = {},
                          const Tensor& lengths = {}, bool reverse = false);

}  // namespace onefold
