#pragma once

#include <functional>
#include <string>

#include "runtime/backend.h"

namespace onefold {

/// Devices of one kind, named "kind", "kind:1" and so on.
struct DeviceFamily {
  std::string kind;
  /// Loads the driver if need be. Throws an error that names what is missing.
  std::function<int()> count;
  /// Called at most once for each index. The device's name must be `device_name(kind, index)`.
  std::function<const Accelerator*(int index)> open;
};

std::string device_name(std::string_view kind, int index);

/// Throws if the name is taken.
void add_device_family(DeviceFamily family);

}  // namespace onefold
