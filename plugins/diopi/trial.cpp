#include "trial.h"

#include <algorithm>

namespace onefold::diopi {

Trial::Trial(const OnefoldCall& call) : call_(call), key_(call.attributes, call.attributes + call.attribute_count) {
  key_.push_back(call.attribute_count);
  for (const OnefoldTensor* x : inputs_of(call)) pointers_.push_back(shrunk(x));
  pointers_.push_back(shrunk(call.outputs[0]));
  call_.inputs = pointers_.data();
  call_.outputs = &pointers_.back();
}

const OnefoldTensor* Trial::shrunk(const OnefoldTensor* x) {
  key_.push_back(x != nullptr ? x->dtype : -1);
  if (x == nullptr) return nullptr;
  auto& [tensor, shape, strides, number] = operands_.emplace_back(Operand{*x, shape_of(x)});
  const bool is_dense = std::ranges::equal(row_major(shape), std::span(x->strides, x->rank));
  for (Int& size : shape) size = std::min<Int>(size, 2);
  strides = row_major(shape);
  for (int axis = 0; !is_dense && axis < x->rank; ++axis) strides[axis] *= 2 * std::clamp<Int>(x->strides[axis], -1, 1);
  tensor.shape = shape.data();
  tensor.strides = strides.data();
  key_.insert(key_.end(), {x->on_host, x->rank});
  key_.insert(key_.end(), shape.begin(), shape.end());
  key_.insert(key_.end(), strides.begin(), strides.end());
  return &tensor;
}

const OnefoldCall& Trial::staged(HostContext& context) {
  for (auto& [tensor, shape, strides, number] : operands_) {
    tensor.data = &number;
    if (tensor.on_host != 0) continue;
    // The strides reach at most twice the number of elements, either way.
    const Int reach = std::max<Int>(2 * count(&tensor) * width_of(code_of(tensor.dtype)), 64);
    const std::vector<std::byte> zeros(2 * reach);
    std::byte* const data = context.temporary(TypeCode::uint8, {2 * reach}, {1})->data;
    context.memory.upload(data, zeros.data(), zeros.size());
    tensor.data = data + reach;
  }
  return call_;
}

}  // namespace onefold::diopi
