// Work that a device leaves to the host.
#pragma once

#include "core/allocator.h"
#include "runtime/backend.h"

namespace onefold {

/// The host's copy of a strided view of a device's memory, from its lowest element to its highest.
class Mirror {
 public:
  /// `origin` is the address of element (0, 0, ...). If that is `on_host` already, nothing is copied.
  Mirror(const DeviceState& device, std::byte* origin, DType dtype, const Layout& layout, bool on_host, bool reads);

  std::byte* origin() const { return origin_; }
  void write_back() const { device_.upload(first_, copy_.data(), bytes_); }

 private:
  const DeviceState& device_;
  std::byte* first_;
  std::byte* origin_;
  std::size_t bytes_ = 0;
  Allocation copy_;
};

/// The step, for a device other than the CPU: it waits for its operands, and runs the CPU's routine on copies.
std::unique_ptr<Executable> lapack_on_host(const DeviceState& device, const Lapack& step,
                                           std::span<const BufferFacts> buffers);

}  // namespace onefold
