#include "ops/softmax.h"

#include <cmath>

#include "onefold/composite.h"
#include "onefold/ops/activation.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/math.h"
#include "ops/accumulation.h"
#include "ops/promotion.h"
#include "ops/shapes.h"

namespace onefold {

using namespace ops;

namespace {

/// Up to this length, a row that is spread over vector lanes puts too few terms in each for float32 to drift.
constexpr std::int64_t short_row = 4096;

Tensor in_dtype_of(const Tensor& input, const Tensor& result) {
  return convert(result, promoted({input}, Domain::floating));
}

Tensors softmax_rule(const Tensor& gradient, const Tensor& output, const Tensor& x, std::int64_t axis) {
  return {output * (gradient - row_sum(working(gradient) * output, single_axis(x, axis)))};
}

}  // namespace

Tensor ops::row_sum(const Tensor& terms, const Dims& axes) {
  const bool is_short = axes.contains(terms.ndim() - 1) && count_over(terms, axes) <= short_row;
  return is_short ? primitive::reduce(terms, Reduction::sum, axes) : convert(wide_sum(terms, axes), terms.dtype());
}

Tensor ops::row_max(const Tensor& x, const Dims& axes) {
  return primitive::reduce(stop_gradient(x), Reduction::max, axes);
}

Tensor softmax(const Tensor& x, std::int64_t axis, Out out) {
  static const Composite op(
      "softmax",
      [](const Tensor& input, std::int64_t axis) {
        const Dims axes = single_axis(input, axis);
        const Tensor x = working(input);
        const Tensor terms = exp(x - row_max(x, axes));
        return in_dtype_of(input, terms * (1 / row_sum(terms, axes)));
      },
      softmax_rule);
  return op(x, axis, out);
}

SoftmaxParts ops::masked_softmax_parts(const Tensor& x) {
  const Dims axes = single_axis(x, -1);
  const Tensor largest = row_max(x, axes);
  const Tensor shift = where(largest == -HUGE_VAL, 0, largest);
  const Tensor terms = exp(x - shift);
  return {shift, terms, unless_zero(row_sum(terms, axes), [](const Tensor& sum) { return 1 / sum; })};
}

Tensor ops::masked_softmax(const Tensor& x) {
  static const Composite op(
      "masked_softmax",
      [](const Tensor& x, std::int64_t /*axis*/) {
        const SoftmaxParts parts = masked_softmax_parts(x);
        return parts.terms * parts.scale;
      },
      softmax_rule);
  return op(x, -1);
}

Tensor log_softmax(const Tensor& x, std::int64_t axis, Out out) {
  static const Composite op("log_softmax", [](const Tensor& input, std::int64_t axis) {
    const Dims axes = single_axis(input, axis);
    const Tensor x = working(input);
    const Tensor shifted = x - row_max(x, axes);
    return in_dtype_of(input, shifted - log(row_sum(exp(shifted), axes)));
  });
  return op(x, axis, out);
}

Tensor logsumexp(const Tensor& x, const Axes& axis, bool keepdims, Out out) {
  static const Composite op("logsumexp", [](const Tensor& input, const Axes& axis, bool keepdims) {
    const Dims axes = axis.normalized(input.ndim());
    const Tensor x = working(input);
    const Tensor largest = row_max(x, axes);
    const Tensor shift = where(isfinite(largest), largest, 0);
    return reduced(in_dtype_of(input, shift + log(row_sum(exp(x - shift), axes))), axes, keepdims);
  });
  return op(x, axis, keepdims, out);
}

}  // namespace onefold
