#pragma once

#include "backends/devices.h"

namespace onefold::cuda {

/// NVIDIA's GPUs, in CUDA's order. Compiled, not run on a GPU.
DeviceFamily family();

}  // namespace onefold::cuda
