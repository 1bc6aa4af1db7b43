#include "ops/support/shapes.h"

#include <algorithm>
#include <limits>

#include "onefold/ops/arithmetic.h"
#include "onefold/primitives.h"

namespace onefold::ops {

void check_sizes(const Dims& shape) {
  check(std::ranges::all_of(shape, [](std::int64_t size) { return size >= 0; }), ErrorKind::shape,
        "sizes must not be negative, got ", shape);
}

void check_length(std::string_view name, std::int64_t length) {
  constexpr std::int64_t longest = std::int64_t{1} << 56;
  check(length >= 0 && length <= longest, ErrorKind::value, name, " must be in [0, 2^56], got ", length);
}

Dims axis_range(int begin, int end) {
  Dims axes;
  for (int axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Dims sizes_of(const Dims& shape, int begin, int end) {
  return Dims(std::span(shape.begin() + begin, shape.begin() + end));
}

Dims spliced(const Dims& shape, int begin, int end, const Dims& sizes) {
  Dims result = sizes_of(shape, 0, begin);
  for (const std::int64_t size : sizes) result.push_back(size);
  for (int axis = end; axis < shape.size(); ++axis) result.push_back(shape[axis]);
  return result;
}

Dims kept_shape(const Dims& shape, const Dims& axes) {
  Dims result = shape;
  for (const std::int64_t axis : axes) result[axis] = 1;
  return result;
}

Dims dropped_shape(const Dims& shape, const Dims& axes) {
  Dims result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!axes.contains(axis)) result.push_back(shape[axis]);
  }
  return result;
}

std::int64_t count_over(const Tensor& x, const Dims& axes) {
  std::int64_t count = 1;
  for (const std::int64_t axis : axes) count *= x.shape()[axis];
  return count;
}

Dims single_axis(const Tensor& x, std::int64_t axis) {
  if (x.ndim() == 0 && (axis == 0 || axis == -1)) return {};
  return {normalize_axis(axis, x.ndim())};
}

Tensor in_line(const Tensor& x) { return primitive::reshape(x, {x.size()}); }

Tensor narrowed(const Tensor& x, int axis, std::int64_t start, std::int64_t length, std::int64_t step) {
  Dims starts = Dims::filled(x.ndim(), 0);
  Dims steps = Dims::filled(x.ndim(), 1);
  Dims shape = x.shape();
  starts[axis] = length > 0 ? start : 0;
  steps[axis] = step;
  shape[axis] = length;
  return primitive::slice(x, starts, steps, shape);
}

DType counting_dtype(std::int64_t largest) {
  return largest <= std::numeric_limits<std::int32_t>::max() ? DType::int32 : DType::int64;
}

DiagonalGrid diagonal_grid(std::int64_t rows, std::int64_t columns, std::int64_t offset) {
  check_sizes({rows, columns});
  const DType dtype =
      counting_dtype(std::max(rows, columns)) == DType::int32 ? counting_dtype(rows + columns) : DType::int64;
  const Tensor row = primitive::reshape(primitive::iota(rows, dtype), {rows, 1});
  return {.column = primitive::iota(columns, dtype), .diagonal = row + std::clamp(offset, -rows, columns)};
}

}  // namespace onefold::ops
