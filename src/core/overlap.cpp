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

bool are_interleaved(const Tensor& first, const Tensor& second) {
  // Modulo `period`, the bytes of a tensor lie in one run of this length.
  const auto run_of = [](const Tensor& x, std::int64_t period) {
    std::int64_t length = size_of(x.dtype());
    for (int axis = 0; axis < x.ndim(); ++axis) {
      const std::int64_t step = std::abs(value_of(x).strides[axis]) * size_of(x.dtype());
      if (step % period != 0) length += step * (x.shape(axis) - 1);
    }
    return length;
  };
  const auto distance = static_cast<std::int64_t>(ByteSpan::of(second).begin - ByteSpan::of(first).begin);
  const auto takes_turns = [&](std::int64_t stride) {
    const std::int64_t period = std::abs(stride) * size_of(first.dtype());
    if (period == 0) return false;
    const std::int64_t shift = (distance % period + period) % period;
    return shift >= run_of(first, period) && shift + run_of(second, period) <= period;
  };
  return std::ranges::any_of(value_of(first).strides, takes_turns);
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
