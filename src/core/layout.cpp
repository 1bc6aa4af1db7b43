#include "core/layout.h"

#include <cstdlib>

#include "onefold/error.h"

namespace onefold {

Layout Layout::row_major(const Dims& shape) {
  Layout layout{shape, shape};
  std::int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    layout.strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return layout;
}

bool Layout::is_contiguous() const {
  const Layout fewest = coalesced();
  return shape.product() <= 1 || (fewest.shape.size() == 1 && fewest.strides[0] == 1);
}

Layout Layout::coalesced() const {
  Layout result;
  result.offset = offset;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!result.shape.empty() && result.strides.back() == strides[axis] * shape[axis]) {
      result.shape.back() *= shape[axis];
      result.strides.back() = strides[axis];
    } else {
      result.shape.push_back(shape[axis]);
      result.strides.push_back(strides[axis]);
    }
  }
  return result;
}

std::optional<Layout> Layout::reshaped(const Dims& new_shape) const {
  Layout result = row_major(new_shape);
  result.offset = offset;
  if (new_shape.product() <= 1) return result;
  Layout left = coalesced();
  int source = left.shape.size() - 1;
  for (int axis = new_shape.size() - 1; axis >= 0; --axis) {
    if (left.shape[source] == 1 && source > 0) --source;
    if (left.shape[source] % new_shape[axis] != 0) return std::nullopt;
    result.strides[axis] = left.strides[source];
    left.shape[source] /= new_shape[axis];
    left.strides[source] *= new_shape[axis];
  }
  return result;
}

bool Layout::may_overlap_itself() const {
  if (shape.product() == 0) return false;
  for (int axis = 0; axis < shape.size(); ++axis) {
    // One step along an axis must clear all that the axes with smaller steps reach.
    std::int64_t reach = 0;
    for (int other = 0; other < shape.size(); ++other) {
      const std::int64_t step = std::abs(strides[other]);
      if (other != axis && step <= std::abs(strides[axis])) reach += step * (shape[other] - 1);
    }
    if (shape[axis] > 1 && std::abs(strides[axis]) <= reach) return true;
  }
  return false;
}

Layout::Span Layout::span() const {
  Span span{offset, offset};
  for (int axis = 0; axis < shape.size(); ++axis) {
    (strides[axis] < 0 ? span.first : span.last) += strides[axis] * (shape[axis] - 1);
  }
  return span;
}

void check_shape(const Dims& shape) {
  constexpr std::int64_t most_elements = std::int64_t{1} << 56;
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    check(size >= 0, ErrorKind::shape, "sizes cannot be negative, got shape ", shape);
    const bool overflowed = __builtin_mul_overflow(count, std::max<std::int64_t>(size, 1), &count);
    check(!overflowed && count <= most_elements, ErrorKind::shape, "shape ", shape, " has more than 2^56 elements");
  }
}

}  // namespace onefold
