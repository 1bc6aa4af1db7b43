#include "onefold/ops/diag.h"

#include <algorithm>
#include <limits>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

Tensor on_diagonal(const Dims& shape, std::int64_t offset) {
  const DiagonalGrid grid = diagonal_grid(shape[0], shape[1], offset);
  return grid.column == grid.diagonal;
}

/// A matrix of `shape` that has `vector` as its whole diagonal `offset`.
Tensor matrix_around(const Tensor& vector, const Dims& shape, std::int64_t offset, const Tensor& padding) {
  const Tensor background = convert(padding, vector.dtype());
  if (vector.size() == 0) return stretched(background, shape);
  Tensor of_row = vector;
  if (vector.size() != shape[0]) {
    const Tensor position = primitive::iota(shape[0], DType::int64) + std::min<std::int64_t>(offset, 0);
    of_row = take(vector, minimum(maximum(position, 0), vector.size() - 1));
  }
  return where(on_diagonal(shape, offset), reshape(of_row, {shape[0], 1}), background);
}

Tensor diagonal_of(const Tensor& matrix, std::int64_t offset) {
  const std::int64_t rows = matrix.shape(0);
  const std::int64_t columns = matrix.shape(1);
  const std::int64_t row = -std::clamp<std::int64_t>(offset, -rows, 0);
  const std::int64_t column = std::clamp<std::int64_t>(offset, 0, columns);
  return narrowed(reshape(matrix, {matrix.size()}), 0, row * columns + column, std::min(rows - row, columns - column),
                  columns + 1);
}

Tensor diag_body(const Tensor& input, std::int64_t offset, const Tensor& padding) {
  const Tensor x = convert(input, Domain::any);
  check(x.ndim() <= 2, ErrorKind::shape, "x must have at most 2 axes, got shape ", x.shape());
  check(padding.ndim() == 0, ErrorKind::shape, "padding_value must be a number or 0-D, got shape ", padding.shape());
  if (x.ndim() == 2) return diagonal_of(x, offset);

  const std::int64_t room = std::numeric_limits<std::int32_t>::max() - x.size();
  check(offset <= room && offset >= -room, ErrorKind::shape, "the side of the matrix must be under 2^31, got length ",
        x.size(), " and offset ", offset);
  const std::int64_t side = x.size() + std::abs(offset);
  return matrix_around(reshape(x, {x.size()}), {side, side}, offset, padding);
}

Tensors diag_rule(const Tensor& gradient, const Tensor&, const Tensor& x, std::int64_t offset, const Tensor&) {
  if (x.ndim() == 2) return {matrix_around(gradient, x.shape(), offset, 0), {}};
  return {reshape(diag(gradient, offset), x.shape()), where(on_diagonal(gradient.shape(), offset), 0, gradient)};
}

}  // namespace

Tensor diag(const Tensor& x, std::int64_t offset, const Tensor& padding_value, Out out) {
  static const Composite op("diag", diag_body, diag_rule);
  return blaming("diag", [&] {
    return op(x, offset, x.ndim() < 2 ? fitting(padding_value, promoted({x}, Domain::any)) : padding_value, out);
  });
}

}  // namespace onefold

namespace onefold::sampling {

static Operands a_vector(const Dims& s) { return {{s.empty() ? s : Dims{last(s) % 100}, wide}}; }
static Operands a_matrix(const Dims& s) { return {{{rows(s), last(s)}, wide}}; }

static const StatedSamples stated([](Sampler& sample) {
  sample("diag:vector", a_vector, exact, {{"offset", 2}, {"padding_value", 1}});
  sample("diag:matrix", a_matrix, exact, {{"offset", -1}});
});

}  // namespace onefold::sampling
