#include "transforms/plain_views.h"

#include "core/tensor_state.h"
#include "transforms/dispatch.h"
#include "transforms/running_tapes.h"

namespace onefold {
namespace {

/// A tensor on the memory of `x`, with no axes yet. It is null unless the call would simply run.
[[gnu::always_inline]] inline TensorState* new_alias(const Value& x) {
  if (x.trace != 0 || x.type.number || RunningTape::any() || is_recording()) return nullptr;
  auto* state = new TensorState;
  state->value.type.dtype = x.type.dtype;
  state->value.data = x.data;
  state->value.storage = x.storage;
  state->value.device = x.device;
  return state;
}

}  // namespace

Tensor plain_shift(const Tensor& x, std::int64_t offset) {
  if (!x.defined()) return {};
  const Value& source = value_of(x);
  TensorState* const view = new_alias(source);
  if (view == nullptr) return {};
  view->value.data += offset * size_of(source.type.dtype);
  for (int axis = 0; axis < source.strides.size(); ++axis) {
    view->value.type.shape.push_back(source.type.shape[axis]);
    view->value.strides.push_back(source.strides[axis]);
  }
  return Tensor(view);
}

Tensor plain_reshape(const Tensor& x, const Dims& shape) {
  if (!x.defined()) return {};
  const Value& source = value_of(x);
  std::int64_t count = 1;
  for (int axis = source.strides.size() - 1; axis >= 0; --axis) {
    if (source.strides[axis] != count && source.type.shape[axis] != 1) return {};
    count *= source.type.shape[axis];
  }
  std::int64_t strides[max_rank];
  std::int64_t new_count = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = new_count;
    if (shape[axis] <= 0 || __builtin_mul_overflow(new_count, shape[axis], &new_count)) return {};
  }
  TensorState* const view = new_count == count ? new_alias(source) : nullptr;
  if (view == nullptr) return {};
  for (int axis = 0; axis < shape.size(); ++axis) {
    view->value.type.shape.push_back(shape[axis]);
    view->value.strides.push_back(strides[axis]);
  }
  return Tensor(view);
}

Tensor plain_permute(const Tensor& x, const Dims& order, bool wraps) {
  if (!x.defined()) return {};
  const Value& source = value_of(x);
  const int rank = source.type.shape.size();
  const auto from_start = [&](std::int64_t axis) { return axis < 0 && wraps ? axis + rank : axis; };
  unsigned named = 0;
  for (const std::int64_t given : order) {
    const std::int64_t axis = from_start(given);
    if (axis < 0 || axis >= rank) return {};
    named |= 1U << axis;
  }
  TensorState* const view = order.size() == rank && named + 1 == 1U << rank ? new_alias(source) : nullptr;
  if (view == nullptr) return {};
  for (const std::int64_t given : order) {
    view->value.type.shape.push_back(source.type.shape[from_start(given)]);
    view->value.strides.push_back(source.strides[from_start(given)]);
  }
  return Tensor(view);
}

}  // namespace onefold
