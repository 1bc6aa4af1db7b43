#include "core/overlap.h"

#include <algorithm>
#include <vector>

#include "core/tensor_state.h"

namespace onefold {

ByteSpan ByteSpan::of(const Tensor& tensor) {
  if (!tensor.defined() || tensor.is_traced() || tensor.size() == 0) return {};
  const Value& value = value_of(tensor);
  const auto [first, last] = value.layout().span();
  const auto start = reinterpret_cast<std::uintptr_t>(value.data);
  const int size = size_of(value.type.dtype);
  return {reinterpret_cast<std::uintptr_t>(&value.device.state()), start + first * size, start + (last + 1) * size};
}

bool any_overlap(std::initializer_list<std::span<const Tensor>> lists,
                 const std::function<bool(int, int)>& is_harmful) {
  // Sorted, since an optimiser's step has thousands of tensors.
  thread_local std::vector<std::pair<ByteSpan, int>> spans;
  spans.clear();
  for (const std::span<const Tensor> list : lists) {
    for (const Tensor& tensor : list) spans.emplace_back(ByteSpan::of(tensor), static_cast<int>(spans.size()));
  }
  std::ranges::sort(spans);
  for (auto first = spans.begin(); first != spans.end(); ++first) {
    for (auto second = first + 1; second != spans.end() && first->first.overlaps(second->first); ++second) {
      if (is_harmful(std::min(first->second, second->second), std::max(first->second, second->second))) return true;
    }
  }
  return false;
}

}  // namespace onefold
