#include "context.h"

#include <utility>

#include "onefold/error.h"

namespace onefold::diopi {
namespace {

thread_local int selected_index = 0;

std::size_t bytes_spanned(TypeCode type, const Shape& shape, const Shape& strides) {
  Int last = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return 0;
    last += (shape[axis] - 1) * strides[axis];
  }
  return (last + 1) * width_of(type);
}

}  // namespace

void HostContext::select() {
  runtime.select();
  selected_index = index;
}

int HostContext::current_index() { return selected_index; }

Output HostContext::view(void* data, TypeCode type, Shape shape, Shape strides) {
  auto* const first = static_cast<std::byte*>(data);
  Block storage = memory.block_of(data);
  if (storage.start == nullptr) storage = {first, bytes_spanned(type, shape, strides)};
  return &tensors.emplace_back(HostTensor{first, type, std::move(shape), std::move(strides), Place::device, storage});
}

Output HostContext::temporary(TypeCode type, Shape shape, Shape strides, Place place) {
  const std::size_t bytes = bytes_spanned(type, shape, strides);
  std::byte* const data = place == Place::host ? memory.lend_on_host(bytes) : memory.lend(bytes);
  if (data == nullptr)
    throw OutOfMemory(text("there is no memory for a temporary of ", bytes, " bytes, with the caches emptied"));
  return &tensors.emplace_back(HostTensor{data, type, std::move(shape), std::move(strides), place, {data, bytes}});
}

void HostContext::end_call() {
  tensors.clear();
  refusal = nullptr;
  memory.end_loans();
}

}  // namespace onefold::diopi
