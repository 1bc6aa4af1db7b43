#include "conventions.h"

#include "onefold/ops/complex.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "onefold/transforms.h"

namespace onefold::diopi {
namespace {

Dims without_ones(const Dims& shape) {
  Dims rest;
  for (const Int size : shape) {
    if (size != 1) rest.push_back(size);
  }
  return rest;
}

}  // namespace

Tensor fitted(X x, const Dims& shape) {
  return x.shape() != shape && without_ones(x.shape()) == without_ones(shape) ? reshape(x, shape) : x;
}

Tensor converted(X x, DType dtype) {
  const Tensor value = is_complex(x.dtype()) && !is_complex(dtype) && dtype != DType::bool_ ? real(x) : x;
  const bool wraps = is_floating(value.dtype()) && is_unsigned(dtype) && dtype != DType::uint64;
  return astype(wraps ? astype(value, DType::int64) : value, dtype, false);
}

Tensor raised(X x, DType dtype) { return astype(x, promote_types(x.dtype(), dtype), false); }

Tensor at_least_single(X x) { return is_half(x.dtype()) ? astype(x, DType::float32) : x; }

Tensor wrapped(X x, X other) {
  const bool wraps = x.is_number() && is_integer(x.dtype()) && is_integer(other.dtype()) && !other.is_number();
  return wraps ? astype(x, other.dtype()) : x;
}

Tensor as_mask(X x) { return x.dtype() == DType::uint8 ? astype(x, DType::bool_) : x; }

Tensor with_an_axis(X x) { return x.ndim() == 0 ? reshape(x, {1}) : x; }

Axes axes_of(X x, const Dims& axes) {
  if (axes.empty()) return all_axes;
  if (x.ndim() > 0) return axes;
  Axes(axes).normalized(1);
  return all_axes;
}

Axes axes_of(X x, std::optional<Int> axis) { return axis ? axes_of(x, Dims{*axis}) : all_axes; }

Dims axis_range(Int begin, Int end) {
  Dims axes;
  for (Int axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

void check_rank(const char* name, X x, int rank) {
  check(x.ndim() == rank, ErrorKind::shape, name, " must have ", rank, " axes, got shape ", x.shape());
}

Tensors pulled_back(X gradient, const Tensors& primals, const std::function<Tensor(const Tensors&)>& function) {
  const Vjp call = vjp([&](const Tensors& arguments) { return Tensors{function(arguments)}; }, primals);
  return call.pullback({fitted(gradient, call.outputs[0].shape())});
}

}  // namespace onefold::diopi
