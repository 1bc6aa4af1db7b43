#include "onefold/ops/activation.h"

#include "../call.h"
#include "../conventions.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/frameworks.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"

namespace onefold::diopi {
namespace {

/// Integers keep their dtype, and their bounds lose their fractions.
Tensor clamped(X x, double low, double high) {
  if (is_inexact(x.dtype())) return hardtanh(x, low, high);
  check(low <= high, ErrorKind::value, "min_val must be at most max_val, got ", low, " and ", high);
  return clip(astype(x, DType::int64), astype(low, DType::int64), astype(high, DType::int64));
}

Tensor thresholded(X x, X limit, const Stored& value) {
  if (is_inexact(x.dtype())) return threshold(x, limit, value);
  return where(x <= converted(limit, x.dtype()), value, x);
}

/// For the gradient, the result serves as well as the input if it has the same sign.
Tensor leaky(X x, double slope, bool is_result) {
  check(!is_result || slope >= 0, ErrorKind::value, "the gradient of a negative slope needs the input, got ", slope);
  return leaky_relu(x, slope);
}

Tensor probabilities(const Form& out, X x, Int axis) { return softmax(raised(x, out.dtype), axis); }
Tensor log_probabilities(const Form& out, X x, Int axis) { return log_softmax(raised(x, out.dtype), axis); }

/// Masked scores are -10000 and not -inf, so a row that is all masked is uniform.
Tensor masked_places(X x, X mask, bool is_causal) {
  return is_causal ? triu(ones({x.shape(-2), x.shape(-1)}, DType::bool_), 1) : as_mask(mask);
}
Tensor masked_softmax(X x, X mask, X scale, bool is_causal) {
  return softmax(where(masked_places(x, mask, is_causal), -10000, x * scale));
}
Tensor masked_softmax_gradient(X gradient, X y, X mask, X scale, bool is_causal) {
  return where(masked_places(y, mask, is_causal), 0, softmax_gradient(gradient, y, -1) * scale);
}

}  // namespace

DIOPI_AND_IN_PLACE(Relu, ReluInp, 2, relu);
DIOPI_AND_IN_PLACE(Sigmoid, SigmoidInp, 2, sigmoid);
DIOPI_AND_IN_PLACE(Silu, SiluInp, 2, silu);
DIOPI_AND_IN_PLACE(Hardswish, HardswishInp, 2, hardswish);
DIOPI_AND_IN_PLACE(Hardtanh, HardtanhInp, 4, clamped);
DIOPI_AND_IN_PLACE(Threshold, ThresholdInp, 4, thresholded);
DIOPI_AND_IN_PLACE(LeakyRelu, LeakyReluInp, 3, leaky_relu);
DIOPI(Gelu, 3, gelu);
DIOPI(Softmax, 3, probabilities);
DIOPI(LogSoftmax, 3, log_probabilities);
DIOPI(ScaledMaskedSoftmax, 5, masked_softmax);

DIOPI_BACKWARD(SiluBackward, 3, silu);
DIOPI_BACKWARD(HardswishBackward, 3, hardswish);
DIOPI_BACKWARD(HardtanhBackward, 5, clamped);
DIOPI_BACKWARD(ThresholdBackward, 4, [](X x, X limit) { return threshold(x, limit, 0); });
DIOPI_BACKWARD(LeakyReluBackward, 5, leaky);
DIOPI_BACKWARD(GeluBackward, 4, gelu);
DIOPI_BACKWARD(LogSoftmaxBackward, 4, log_softmax);  // which maps its own result to itself
DIOPI(TanhBackward, 3, tanh_gradient);
DIOPI(SigmoidBackward, 3, sigmoid_gradient);
DIOPI(SoftmaxBackward, 4, softmax_gradient);
DIOPI(ScaledMaskedSoftmaxBackward, 6, masked_softmax_gradient);

}  // namespace onefold::diopi
