#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>

#include "onefold/tensor.h"

namespace onefold {

/// The addresses from a tensor's first byte to its last. It is empty for a tensor with no data.
struct ByteSpan {
  std::uintptr_t device = 0;
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  static ByteSpan of(const Tensor& tensor);

  bool overlaps(const ByteSpan& other) const {
    return device == other.device && begin < other.end && other.begin < end;
  }

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 that the default compares with
  friend auto operator<=>(const ByteSpan&, const ByteSpan&) = default;
};

/// Whether two tensors take turns in memory and so share no byte, as the columns of a matrix do. Both have elements.
bool are_interleaved(const Tensor& first, const Tensor& second);

/// Whether `is_harmful(i, j)` holds for any i < j whose tensors may share a byte. The lists are numbered as one.
bool any_overlap(std::initializer_list<std::span<const Tensor>> lists, const std::function<bool(int, int)>& is_harmful);

}  // namespace onefold
