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
              " Each log is at least -100, and the gradient divides by at least 1e-12. An input outside\n"
              "[0, 1] gives NaN.")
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
}

}  // namespace onefold::python
