#include "onefold/ops/loss.h"

#include <cmath>

#include "../call.h"
#include "../conventions.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/frameworks.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "onefold/ops/reduction.h"
#include "onefold/ops/sequences.h"

namespace onefold::diopi {
namespace {

Tensor entropy(X x, X target, X weight, Name total, Int ignored, double smoothing) {
  return cross_entropy(x, target, weight, ignored, total, smoothing);
}

Tensor likelihood(X x, X target, X weight, Name total, Int ignored) {
  return nll_loss(x, target, weight, ignored, total);
}

Tensors likelihood_and_weight(X x, X target, X weight, Name total, Int ignored) {
  return {likelihood(x, target, weight, total, ignored), nll_total_weight(target, weight, ignored, x.dtype())};
}

Tensor with_logits(X x, X target, X weight, X positive_weight, Name total) {
  return binary_cross_entropy_with_logits(x, target, weight, total, positive_weight);
}

Tensor smooth_l1(X x, X target, Name total, double beta) { return smooth_l1_loss(x, target, total, beta); }

Tensor focal(X x, X target, double alpha, double gamma, Name total) {
  return sigmoid_focal_loss(x, target, alpha, gamma, total);
}

Tensor ctc_total(X losses, X target_lengths, Name total) {
  return total == "mean" ? mean(losses / maximum(target_lengths, 1)) : total == "sum" ? sum(losses) : losses;
}

/// The backward function needs nothing saved, so that output is zeros.
Tensors ctc(const Form& /*out*/, const Form& /*losses*/, const Form& saved, X log_probs, X targets, X input_lengths,
            X target_lengths, Int blank, Name total, bool zero_infinity) {
  const Tensor losses = ctc_loss(at_least_single(log_probs), targets, input_lengths, target_lengths, blank, "none");
  check(!saved.given || saved.shape.size() == 3, ErrorKind::shape, "log_alpha must have 3 axes, got shape ",
        saved.shape);
  const Tensor counted = zero_infinity ? where(losses == HUGE_VAL, 0, losses) : losses;
  return {ctc_total(counted, target_lengths, total), losses, zeros(saved.shape, saved.dtype)};
}

/// As in PyTorch, the gradient is that of the logits behind a `log_softmax`, so each step's adds up to 0. That of an
/// infinite loss is NaN.
Tensor ctc_gradient(X gradient, X log_probs, X targets, X input_lengths, X target_lengths, X losses, Unused /*saved*/,
                    Int blank, Name total, bool zero_infinity) {
  const Tensor x = at_least_single(log_probs);
  const Tensor own = pulled_back(at_least_single(gradient), {x}, [&](const Tensors& in) {
    return ctc_loss(in[0], targets, input_lengths, target_lengths, blank, total, zero_infinity);
  })[0];
  const Tensor of_step = sum(own, -1, true);
  Tensor result = own - where(of_step == 0, 0, exp(x) * of_step);
  if (zero_infinity) return result;
  const Tensor is_running = reshape(arange(x.shape(0)), {-1, 1, 1}) < reshape(input_lengths, {-1, 1});
  const Tensor is_undefined = is_running & (reshape(losses, {-1, 1}) == HUGE_VAL);
  return where(x.ndim() == 2 ? squeeze(is_undefined, 1) : is_undefined, NAN, result);
}

}  // namespace

DIOPI(MSELoss, 4, mse_loss);
DIOPI(SmoothL1Loss, 5, smooth_l1);
DIOPI(BCELoss, 5, binary_cross_entropy);
DIOPI(BCEWithLogits, 6, with_logits);
DIOPI(CrossEntropyLoss, 7, entropy);
DIOPI(NLLLoss, 6, likelihood);
DIOPI(NLLLossV2, 7, likelihood_and_weight);
DIOPI(SigmoidFocalLoss, 6, focal);
// Eager, so that targets which lie end to end show their lengths.
DIOPI_EAGER(CTCLoss, 10, ctc);
DIOPI_EAGER(CTCLossBackward, 11, ctc_gradient);

DIOPI_BACKWARD(MSELossBackward, 5, mse_loss);
DIOPI_BACKWARD(SmoothL1LossBackward, 6, smooth_l1);
DIOPI_BACKWARD(BCELossBackward, 6, binary_cross_entropy);
DIOPI_BACKWARD(BCEWithLogitsBackward, 7, with_logits);
DIOPI_BACKWARD(CrossEntropyLossBackward, 8, entropy);
DIOPI_BACKWARD(NLLLossBackward, 7, likelihood);
DIOPI_BACKWARD(NLLLossV2Backward, 8, [](X x, X target, X weight, Unused, Name total, Int ignored) {
  return likelihood(x, target, weight, total, ignored);
});
DIOPI_BACKWARD(SigmoidFocalLossBackward, 7, [](X x, X target, double gamma, double alpha, Name total) {
  return focal(x, target, alpha, gamma, total);
});

}  // namespace onefold::diopi
