// The derivative of the exponential at X along D is the upper right block of the exponential of [[X, D], [0, X]].

#include "onefold/composite.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/reduction.h"
#include "onefold/ops/solvers.h"
#include "ops/linalg/matrices.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

Tensor blocks(const Tensor& diagonal, const Tensor& corner) {
  return concat({concat({diagonal, corner}, -1), concat({zeros_like(diagonal), diagonal}, -1)}, -2);
}

Tensor block(const Tensor& x, int row, int column) {
  const std::int64_t n = x.shape(-1) / 2;
  return narrowed(columns_of(x, column * n, (column + 1) * n), x.ndim() - 2, row * n, n);
}

/// The result is linear in the direction, whose size would otherwise add squarings or underflow.
Tensor slope_body(const Tensor& x, const Tensor& direction) {
  const Tensor largest = max(abs(direction), {-2, -1}, true);
  const Tensor unit = where(largest == 0, 1, largest);
  return block(factorized(LapackRoutine::exponential, {blocks(x, direction / unit)})[0], 0, 1) * unit;
}

Tensor exponential_slope(const Tensor& x, const Tensor& direction) {
  static const Composite op("exponential_slope", slope_body,
                            [](const Tensor& gradient, const Tensor&, const Tensor& x, const Tensor& direction) {
                              // The same identity, applied to the derivative itself, gives the second one.
                              const Tensor largest = max(abs(stop_gradient(direction)), {-2, -1}, true);
                              const Tensor unit = where(largest == 0, 1, largest);
                              const Tensor by_blocks = exponential_slope(blocks(adjoint(x), adjoint(direction) / unit),
                                                                         blocks(gradient, zeros_like(x)));
                              return Tensors{block(by_blocks, 0, 1) * unit, exponential_slope(adjoint(x), gradient)};
                            });
  return op(x, direction);
}

}  // namespace

Tensor linalg::matrix_exp(const Tensor& x, Out out) {
  static const Composite op(
      "matrix_exp",
      [](const Tensor& x) {
        check_square(x);
        return convert(factorized(LapackRoutine::exponential, {working(x)})[0], inexact_dtype(x));
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& x) {
        return Tensors{x.size() == 0 ? Tensor() : exponential_slope(adjoint(working(x)), working(gradient))};
      });
  return op(x, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) { sample("linalg.matrix_exp", square_matrices, factored); });

}  // namespace onefold::sampling
