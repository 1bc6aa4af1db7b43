#include "ops/support/gathering.h"

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/logic.h"
#include "ops/support/broadcasting.h"
#include "ops/support/shapes.h"

namespace onefold::ops {

Tensor spread_over(const Tensor& x, const Tensor& positions, int axis) {
  Dims line = Dims::filled(x.ndim(), 1);
  line[axis] = positions.size();
  return stretched(primitive::reshape(positions, line), spliced(x.shape(), axis, axis + 1, {positions.size()}));
}

Tensor as_positions(const Tensor& indices, std::int64_t size) {
  check(is_integer(indices.dtype()), ErrorKind::dtype, "indices must be integers, got ", indices.dtype());
  if (indices.dtype() != DType::uint64) return convert(indices, DType::int64);
  // Wrapping would turn a huge index into a valid negative one.
  return convert(primitive::require(indices, indices < size, Requirement::index_in_range, size), DType::int64);
}

Tensor row_numbers(const Tensor& indices, std::int64_t size) {
  const Tensor rows = as_positions(indices, size);
  return primitive::require(rows, (rows >= 0) & (rows < size), Requirement::position_in_range, size);
}

Tensor from_start(const Tensor& indices, std::int64_t size) {
  const Tensor given = as_positions(indices, size);
  const Tensor checked =
      primitive::require(given, (given >= -size) & (given < size), Requirement::index_in_range, size);
  return where(checked < 0, checked + size, checked);
}

Tensor slices_at(const Tensor& x, const Tensor& positions, int axis) {
  const Tensor in_line = primitive::gather(x, spread_over(x, positions, axis), axis);
  return primitive::reshape(in_line, spliced(x.shape(), axis, axis + 1, positions.shape()));
}

Tensor with_slices_at(const Tensor& base, const Tensor& positions, int axis, const Tensor& updates, ScatterMode mode) {
  const Tensor index = spread_over(base, positions, axis);
  return primitive::scatter(base, index, primitive::reshape(updates, index.shape()), axis, mode);
}

Tensor assigned(const Tensor& value, const Dims& shape, DType dtype) {
  Dims trimmed = value.shape();
  while (trimmed.size() > shape.size() && trimmed[0] == 1) trimmed.erase(0);
  const Tensor converted = value.dtype() == dtype ? convert(value, dtype) : primitive::cast(value, dtype);
  return stretched(primitive::reshape(converted, trimmed), shape);
}

Tensor to_combine(const Tensor& value, DType dtype) {
  check(kind_of(value.dtype()) <= kind_of(dtype), ErrorKind::dtype,
        "values that combine with x must not be of a higher kind, got ", value.dtype(), " for ", dtype);
  return convert(value, dtype);
}

Tensor updates(const Tensor& value, const Dims& shape, DType dtype, ScatterMode mode) {
  return assigned(mode == ScatterMode::add ? to_combine(value, admitted(dtype, Domain::complex_numeric)) : value, shape,
                  dtype);
}

}  // namespace onefold::ops
