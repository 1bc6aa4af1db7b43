#include "onefold/ops/diag.h"

#include <algorithm>
#include <limits>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/transforms.h"
#include "ops/arrays/diag.h"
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

/// Where a diagonal lies in the flattened matrix.
struct Diagonal {
  std::int64_t start, length;
};

Diagonal diagonal_in(const Dims& shape, std::int64_t offset) {
  const std::int64_t row = -std::clamp<std::int64_t>(offset, -shape[0], 0);
  const std::int64_t column = std::clamp<std::int64_t>(offset, 0, shape[1]);
  return {row * shape[1] + column, std::min(shape[0] - row, shape[1] - column)};
}

Tensor diagonal_of(const Tensor& matrix, std::int64_t offset) {
  const Diagonal line = diagonal_in(matrix.shape(), offset);
  return narrowed(reshape(matrix, {matrix.size()}), 0, line.start, line.length, matrix.shape(1) + 1);
}

template <bool Fills>
Tensor diag_body(const Tensor& input, std::int64_t offset, const Tensor& padding) {
  const Tensor x = convert(input, Domain::any);
  check(x.ndim() <= 2, ErrorKind::shape, "x must have at most 2 axes, got shape ", x.shape());
  check(padding.ndim() == 0, ErrorKind::shape, "padding_value must be a number or 0-D, got shape ", padding.shape());
  if (x.ndim() == 2) return diagonal_of(x, offset);

  const std::int64_t room = std::numeric_limits<std::int32_t>::max() - x.size();
  check(offset <= room && offset >= -room, ErrorKind::shape, "the side of the matrix must be under 2^31, got length ",
        x.size(), " and offset ", offset);
  const std::int64_t side = x.size() + std::abs(offset);
  if (Fills) return filled_around(x, {side, side}, offset, convert(padding, x.dtype()));
  return matrix_around(reshape(x, {x.size()}), {side, side}, offset, padding);
}

Tensors diag_rule(const Tensor& gradient, const Tensor&, const Tensor& x, std::int64_t offset, const Tensor&) {
  if (x.ndim() == 2) return {matrix_around(gradient, x.shape(), offset, 0), {}};
  return {reshape(diag(gradient, offset), x.shape()), where(on_diagonal(gradient.shape(), offset), 0, gradient)};
}

}  // namespace

bool ops::suits_filling(std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t shortest_side = 128;
  return std::min(rows, columns) >= shortest_side && !is_recording();
}

Tensor ops::filled_around(const Tensor& values, const Dims& shape, std::int64_t offset, const Tensor& background) {
  Tensor matrix = stretched(background, shape);
  const Diagonal line = diagonal_in(shape, offset);
  if (line.length == 0) return matrix;
  return reshape(primitive::overwrite(in_line(matrix), stretched(values, {line.length}), {line.start}, {shape[1] + 1}),
                 shape);
}

Tensor diag(const Tensor& x, std::int64_t offset, const Tensor& padding_value, Out out) {
  static const Composite choosing("diag", diag_body<false>, diag_rule);
  static const Composite filling("diag", diag_body<true>);
  return blaming("diag", [&] {
    const auto called = [&](const auto& op) {
      return op(x, offset, x.ndim() < 2 ? fitting(padding_value, promoted({x}, Domain::any)) : padding_value, out);
    };
    return x.ndim() == 1 && suits_filling(x.size(), x.size()) ? called(filling) : called(choosing);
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
