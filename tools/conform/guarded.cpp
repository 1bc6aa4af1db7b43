#include "guarded.h"

#include <algorithm>
#include <cstring>

namespace onefold::conform {
namespace {

/// Elements on each side: more than a work group overshoots by, and a multiple of any alignment.
constexpr std::int64_t guard = 1024;

Dims strides_for(const Dims& shape, Layout layout) {
  Dims strides = shape;
  std::int64_t step = layout == Layout::sliced ? 2 : 1;
  for (int i = 0; i < shape.size(); ++i) {
    const int axis = layout == Layout::transposed ? i : shape.size() - 1 - i;
    strides[axis] = layout == Layout::reversed ? -step : step;
    step *= std::max<std::int64_t>(shape[axis], 1) + (layout == Layout::sliced ? 1 : 0);
  }
  if (layout == Layout::broadcast && !shape.empty()) strides[0] = 0;
  return strides;
}

/// Where the elements lie, in row-major order, and the range [low, high) that holds them.
struct Places {
  Places(const Dims& shape, const Dims& strides) {
    for (int axis = 0; axis < shape.size(); ++axis) {
      std::vector<std::int64_t> next;
      for (const std::int64_t offset : offsets) {
        for (std::int64_t i = 0; i < shape[axis]; ++i) next.push_back(offset + i * strides[axis]);
      }
      offsets = std::move(next);
    }
    for (const std::int64_t offset : offsets) {
      low = std::min(low, offset);
      high = std::max(high, offset + 1);
    }
  }

  std::vector<std::int64_t> offsets{0};
  std::int64_t low = 0;
  std::int64_t high = 0;
};

std::byte* at(const Tensor& x, std::int64_t offset) {
  return static_cast<std::byte*>(x.data()) + offset * size_of(x.dtype());
}

Tensor filled(std::int64_t size, DType dtype, std::byte poison) {
  Tensor host = Tensor::allocate({size}, dtype);
  std::fill(at(host, 0), at(host, size), poison);
  return host;
}

Tensor upload(const Tensor& host, Device device) {
  return Tensor::copy_of(host.data(), host.shape(), host.dtype(), device);
}

}  // namespace

Guarded::Guarded(const Dims& shape, DType dtype, Layout layout, Device device, std::byte poison, const Tensor& values) {
  const Dims strides = strides_for(shape, layout);
  const Places places(shape, strides);
  start_ = guard - places.low + (layout == Layout::unaligned ? 1 : 0);
  original_ = filled(start_ + places.high + guard, dtype, poison);
  if (values.defined()) {
    const std::byte* next = at(values, 0);
    std::byte* const origin = at(original_, start_);
    const int width = size_of(dtype);
    for (const std::int64_t offset : places.offsets) {
      std::memcpy(origin + offset * width, std::exchange(next, next + width), width);
    }
  }
  block_ = upload(original_, device);
  tensor_ = Tensor::borrow(at(block_, start_), shape, dtype,
                           {.strides = strides, .release = [held = block_] {}, .device = device});
}

std::optional<std::int64_t> Guarded::first_change(bool tensor_may_change) const {
  const Tensor now = upload(to_device(block_, {}), {});
  const int width = size_of(now.dtype());
  std::byte* const after = at(now, 0);
  const std::byte* const before = at(original_, 0);
  if (tensor_may_change) {
    for (const std::int64_t offset : Places(tensor_.shape(), tensor_.strides()).offsets) {
      std::memcpy(after + (start_ + offset) * width, before + (start_ + offset) * width, width);
    }
  }
  if (std::memcmp(after, before, now.size() * width) == 0) return std::nullopt;
  return (std::mismatch(after, at(now, now.size()), before).first - after) / width - start_;
}

Tensor fetch(const Tensor& x) {
  Tensor result = Tensor::allocate(x.shape(), x.dtype());
  if (x.size() == 0) return result;
  const Places places(x.shape(), x.strides());
  const Tensor span =
      to_device(Tensor::borrow(at(x, places.low), {places.high - places.low}, x.dtype(), {.device = x.device()}), {});
  const std::byte* const origin = at(span, -places.low);
  const int width = size_of(x.dtype());
  std::byte* next = at(result, 0);
  for (const std::int64_t offset : places.offsets) {
    std::memcpy(std::exchange(next, next + width), origin + offset * width, width);
  }
  return result;
}

void poison_next(std::int64_t size, DType dtype, Device device) {
  const Tensor poison = filled(size, dtype, result_poison);
  Tensors held(3);
  for (Tensor& block : held) block = upload(poison, device);
}

}  // namespace onefold::conform
