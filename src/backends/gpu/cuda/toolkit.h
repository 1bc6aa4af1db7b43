// Finding the libraries of NVIDIA's toolkit.
#pragma once

#include "backends/shared_library.h"

namespace onefold::cuda {

/// The driver's major version of CUDA. It also runs libraries of the version before.
int driver_major_version();

/// Loads one major version of a library such as "nvrtc": from the loader's path, CUDA_HOME or NVIDIA's pip wheels.
SharedLibrary toolkit_library(const std::string& name, int major_version);

}  // namespace onefold::cuda
