#include <array>

#include "transforms/dispatch.h"
#include "transforms/plain_views.h"
#include "transforms/scan.h"

namespace onefold::primitive {
namespace {

Tensor call(Primitive which, std::span<const Tensor> operands, Attributes attributes = {}) {
  Tensor result;
  dispatch(primitive_operator(which), operands, attributes, {&result, 1});
  return result;
}

Key join(Key first, std::initializer_list<Dims> lists) {
  for (const Dims& list : lists) first.append(list.begin(), list.end());
  return first;
}

void check_ranks(const Tensor& x, const Dims& start, const Dims& step) {
  check(start.size() == x.ndim() && step.size() == x.ndim(), ErrorKind::shape, "start ", start, " and step ", step,
        " must have one entry for each axis of shape ", x.shape());
}

}  // namespace

Tensor elementwise(Primitive which, std::initializer_list<Tensor> operands) {
  check(is_elementwise(which) && row_of(which).least_attributes == 0, ErrorKind::value, "elementwise: ", name_of(which),
        " has a function of its own");
  return call(which, operands);
}

Tensor iota(std::int64_t length, DType dtype) {
  return call(Primitive::iota, {}, Key{length, static_cast<int>(dtype)});
}

Tensor reshape(const Tensor& x, const Dims& shape) {
  if (Tensor view = plain_reshape(x, shape); view.defined()) return view;
  return call(Primitive::reshape, {&x, 1}, shape);
}

Tensor permute(const Tensor& x, const Dims& order) {
  if (Tensor view = plain_permute(x, order); view.defined()) return view;
  return call(Primitive::permute, {&x, 1}, order);
}

Tensor broadcast(const Tensor& x, const Dims& shape) { return call(Primitive::broadcast, {&x, 1}, shape); }

Tensor slice(const Tensor& x, const Dims& start, const Dims& step, const Dims& shape) {
  check_ranks(x, start, step);
  return call(Primitive::slice, {&x, 1}, join({}, {start, step, shape}));
}

Tensor window(const Tensor& x, int axis, std::int64_t size, std::int64_t step, std::int64_t dilation) {
  return call(Primitive::window, {&x, 1}, Key{axis, size, step, dilation});
}

Tensor stop_gradient(const Tensor& x) {
  if (Tensor view = plain_shift(x, 0); view.defined()) return view;
  return call(Primitive::stop_gradient, {&x, 1});
}

Tensor overwrite(const Tensor& base, const Tensor& values, const Dims& start, const Dims& step) {
  check_ranks(base, start, step);
  return call(Primitive::overwrite, std::array{base, values}, join({}, {start, step}));
}

Tensor concat(std::span<const Tensor> parts, int axis) { return call(Primitive::concat, parts, Key{axis}); }

Tensor gather(const Tensor& x, const Tensor& index, int axis) {
  return call(Primitive::gather, std::array{x, index}, Key{axis});
}

Tensor scatter(const Tensor& base, const Tensor& index, const Tensor& updates, int axis, ScatterMode mode) {
  return call(Primitive::scatter, std::array{base, index, updates}, Key{axis, static_cast<int>(mode)});
}

Tensor reduce(const Tensor& x, Reduction reduction, const Dims& axes) {
  return call(Primitive::reduce, {&x, 1}, join({static_cast<int>(reduction)}, {axes}));
}

Tensor scan(const Tensor& x, int axis) { return call(Primitive::scan, {&x, 1}, Key{axis}); }

Tensor scan(const Tensor& x, int axis, Reduction reduction) {
  if (reduction == Reduction::sum) return scan(x, axis);
  return call(Primitive::scan, {&x, 1}, Key{axis, static_cast<int>(reduction)});
}

Tensor argsort(const Tensor& x, int axis, bool descending) {
  return call(Primitive::argsort, {&x, 1}, Key{axis, descending ? 1 : 0});
}

Tensor matmul(const Tensor& a, const Tensor& b) { return call(Primitive::matmul, std::array{a, b}); }

Tensor lapack(std::span<const Tensor> operands, std::int64_t routine, std::int64_t result_length, const Dims& flags) {
  return call(Primitive::lapack, operands, join({routine, result_length}, {flags}));
}

Tensor cast(const Tensor& x, DType dtype, CastMode mode) {
  // An exact cast to the same half type still rounds what a composite holds in float32.
  const bool rounds = mode == CastMode::exact && is_half(dtype) && x.is_traced();
  if (x.dtype() == dtype && x.is_number() == (mode == CastMode::number) && !rounds) return x;
  return call(Primitive::cast, {&x, 1}, Key{static_cast<int>(dtype), static_cast<int>(mode)});
}

Tensor bitcast(const Tensor& x, DType dtype) { return call(Primitive::bitcast, {&x, 1}, Key{static_cast<int>(dtype)}); }

Tensor require(const Tensor& x, const Tensor& holds, Requirement requirement, std::int64_t bound) {
  return call(Primitive::require, std::array{x, holds}, Key{static_cast<int>(requirement), bound});
}

}  // namespace onefold::primitive
