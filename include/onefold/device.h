#pragma once

#include <iosfwd>
#include <string>
#include <string_view>

#include "onefold/dtype.h"

namespace onefold {

class DeviceState;

/// Where a tensor's memory is, and where the operators on it run. A device lasts as long as the process.
class Device {
 public:
  /// The CPU.
  Device() = default;
  /// "cpu", "opencl", "cuda", either of those two with an index as in "opencl:1", or a loaded plug-in's name.
  /// If the device cannot be used, the error says what is missing.
  explicit Device(std::string_view name);

  const std::string& name() const;
  bool is_cpu() const { return state_ == nullptr; }
  /// Whether it computes in `dtype` by itself.
  bool has(DType dtype) const;

  friend bool operator==(Device, Device) = default;

  /// For the library's own use.
  explicit Device(const DeviceState* state) : state_(state) {}
  const DeviceState& state() const;

 private:
  const DeviceState* state_ = nullptr;
};

std::ostream& operator<<(std::ostream& stream, Device device);

/// Where this thread makes tensors from nothing, as `zeros` does: the CPU, unless a `DeviceScope` says otherwise.
/// Inside a composite or `compile`, it is the device of the call.
Device default_device();

/// Sets this thread's default device while it lives.
class DeviceScope {
 public:
  explicit DeviceScope(Device device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  Device before_;
};

/// Waits for the device's work. Throws the first error that the work met, such as an index out of range. Reading a
/// tensor's data does the same.
void synchronize(Device device);

}  // namespace onefold
