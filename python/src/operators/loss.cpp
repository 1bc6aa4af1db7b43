#include "onefold/ops/loss.h"

#include "listing.h"

namespace onefold::python {
namespace {

constexpr const char* of_classes =
    "\n\ninput is [C] or [N, C, ...], and class indices have that shape without C. Each lies in [0, C) or equals\n"
    "ignore_index; any other is an error. An ignored position adds nothing, whatever its input. weight is [C].\n"
    "reduction is 'mean', 'sum' or 'none'. 'mean' divides by the sum of the weights of the targets not ignored.";

constexpr const char* of_elements =
    "\n\nThere is a term for each element of input, to whose shape the other tensors must broadcast. reduction is\n"
    "'mean', 'sum' or 'none'.";

constexpr const char* of_comparisons =
    "\n\nEach input must broadcast to the first. reduction is 'mean', 'sum' or 'none'.";

auto reduction() { return "reduction"_a = "mean"; }

}  // namespace

void bind_loss(nb::module_& m) {
  define(
      m, "cross_entropy", cross_entropy, "input"_a, "target"_a, optional("weight"), keywords, "ignore_index"_a = -100,
      reduction(), "label_smoothing"_a = 0.0, out(),
      text("-weight[target] * log_softmax(input)[target].", of_classes,
           "\n\nA floating-point target has the shape of input and holds probabilities; 'mean' then divides by the\n"
           "number of positions. label_smoothing is the share of each target that is spread evenly over the classes.\n"
           "A logit may be -inf: its class adds nothing where its probability or weight is 0.")
          .c_str());
  define(m, "nll_loss", nll_loss, "input"_a, "target"_a, optional("weight"), keywords, "ignore_index"_a = -100,
         reduction(), out(), text("-weight[target] * input[target].", of_classes).c_str());
  define(m, "mse_loss", mse_loss, "input"_a, "target"_a, keywords, reduction(), out(),
         text("(input - target) ** 2.", of_elements).c_str());
  define(m, "l1_loss", l1_loss, "input"_a, "target"_a, keywords, reduction(), out(),
         text("abs(input - target).", of_elements).c_str());
  define(
      m, "smooth_l1_loss", smooth_l1_loss, "input"_a, "target"_a, keywords, reduction(), "beta"_a = 1.0, out(),
      text("With d = abs(input - target): d ** 2 / (2 * beta) where d < beta, and d - beta / 2 elsewhere.", of_elements)
          .c_str());
  define(m, "huber_loss", huber_loss, "input"_a, "target"_a, keywords, reduction(), "delta"_a = 1.0, out(),
         text("With d = abs(input - target): d ** 2 / 2 where d < delta, and delta * (d - delta / 2) elsewhere.",
              of_elements)
             .c_str());
  define(m, "binary_cross_entropy", binary_cross_entropy, "input"_a, "target"_a, optional("weight"), keywords,
         reduction(), out(),
         text("-weight * (target * log(input) + (1 - target) * log(1 - input)).", of_elements,
              " Each log is at least -100, and the gradient divides by at least 1e-12. An input or a target\n"
              "outside [0, 1] is an error.")
             .c_str());
  define(
      m, "binary_cross_entropy_with_logits", binary_cross_entropy_with_logits, "input"_a, "target"_a,
      optional("weight"), keywords, reduction(), optional("pos_weight"), out(),
      text("weight * (pos_weight * target * softplus(-input) + (1 - target) * softplus(input)).", of_elements).c_str());
  define(m, "kl_div", kl_div, "input"_a, "target"_a, keywords, reduction(), "log_target"_a = false, out(),
         text("target * (log(target) - input), for log-probabilities input. A target of 0 gives 0.", of_elements,
              " It may also be 'batchmean', which divides the sum by the size of the first axis. With\n"
              "log_target, the target is given as its log.")
             .c_str());
  define(m, "poisson_nll_loss", poisson_nll_loss, "input"_a, "target"_a, "log_input"_a = true, "full"_a = false,
         keywords, "eps"_a = 1e-8, reduction(), out(),
         text("exp(input) - target * input, or without log_input, input - target * log(input + eps).", of_elements,
              " full adds Stirling's approximation of log(target!) where the target is over 1.")
             .c_str());
  define(m, "gaussian_nll_loss", gaussian_nll_loss, "input"_a, "target"_a, "var"_a, "full"_a = false, keywords,
         "eps"_a = 1e-6, reduction(), out(),
         text("(log(var) + (input - target) ** 2 / var) / 2, and log(2 * pi) / 2 more with full.", of_elements,
              " var may also have the shape of input without its last axis. One below eps counts as eps\n"
              "but keeps its gradient, and a negative one is an error.")
             .c_str());
  define(m, "margin_ranking_loss", margin_ranking_loss, "input1"_a, "input2"_a, "target"_a, "margin"_a = 0.0, keywords,
         reduction(), out(),
         text("max(0, margin - target * (input1 - input2)), for a target of 1 or -1.", of_comparisons).c_str());
  define(m, "cosine_embedding_loss", cosine_embedding_loss, "input1"_a, "input2"_a, "target"_a, "margin"_a = 0.0,
         keywords, reduction(), out(),
         text("1 - c where the target is 1, max(0, c - margin) where it is -1, and 0 where it is 0.", of_comparisons,
              "\nc is cosine_similarity(input1, input2, axis=-1, eps=1e-6). Any other target is an error.")
             .c_str());
  define(m, "triplet_margin_loss", triplet_margin_loss, "anchor"_a, "positive"_a, "negative"_a, "margin"_a = 1.0,
         "p"_a = 2.0, "eps"_a = 1e-6, "swap"_a = false, keywords, reduction(), out(),
         text("max(0, margin + D(anchor, positive) - D(anchor, negative)).", of_comparisons,
              "\nD(a, b) is the p-norm of a - b + eps along the last axis. With swap, D(positive, negative) takes the "
              "last\n"
              "one's place where it is smaller.")
             .c_str());
  define(m, "sigmoid_focal_loss", sigmoid_focal_loss, "input"_a, "target"_a, "alpha"_a = 0.25, "gamma"_a = 2.0,
         "reduction"_a = "none", keywords, out(),
         "binary_cross_entropy_with_logits, with each term times (1 - q) ** gamma.\n\n"
         "q is the probability that the logit gives to its target. Unless alpha is negative, a target of 1 also has\n"
         "the weight alpha, and one of 0 has 1 - alpha. A target outside [0, 1] is an error.");
}

}  // namespace onefold::python
