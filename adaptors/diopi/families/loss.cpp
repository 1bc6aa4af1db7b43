#include "onefold/ops/loss.h"

#include "../call.h"
#include "../conventions.h"
#include "onefold/ops/frameworks.h"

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

}  // namespace

DIOPI(MSELoss, 4, mse_loss);
DIOPI(SmoothL1Loss, 5, smooth_l1);
DIOPI(BCELoss, 5, binary_cross_entropy);
DIOPI(BCEWithLogits, 6, with_logits);
DIOPI(CrossEntropyLoss, 7, entropy);
DIOPI(NLLLoss, 6, likelihood);
DIOPI(NLLLossV2, 7, likelihood_and_weight);
DIOPI(SigmoidFocalLoss, 6, focal);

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
