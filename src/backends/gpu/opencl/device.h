#pragma once

#include "backends/devices.h"

namespace onefold::opencl {

/// The devices of every installed platform: GPUs first, and CPUs last.
DeviceFamily family();

}  // namespace onefold::opencl
