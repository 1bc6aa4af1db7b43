#pragma once

#include <cstddef>

#include "onefold/device.h"

namespace onefold {

/// Memory from a device's caching allocator, aligned to `alignment` and uninitialised.
class Allocation {
 public:
  static constexpr std::size_t alignment = 64;

  Allocation() = default;
  explicit Allocation(std::size_t bytes, Device device = {});
  Allocation(Allocation&& other) noexcept;
  Allocation& operator=(Allocation&& other) noexcept;
  ~Allocation() {
    if (data_ != nullptr) give_back();
  }

  std::byte* data() const { return data_; }
  std::size_t capacity() const { return capacity_; }

 private:
  void give_back();

  std::byte* data_ = nullptr;
  std::size_t capacity_ = 0;
  Device device_;
};

}  // namespace onefold
