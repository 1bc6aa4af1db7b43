#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "backends/shared_library.h"

namespace onefold::opencl {

/// The OpenCL 1.2 calls that the back end makes.
struct Api {
  SharedLibrary library{"the OpenCL loader (Debian: ocl-icd-libopencl1)", {"libOpenCL.so.1", "libOpenCL.so"}};

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member
#define ONEFOLD_LOAD(name) decltype(cl##name)* name = library.get<decltype(cl##name)>("cl" #name)
  ONEFOLD_LOAD(BuildProgram);
  ONEFOLD_LOAD(CreateBuffer);
  ONEFOLD_LOAD(CreateCommandQueue);
  ONEFOLD_LOAD(CreateContext);
  ONEFOLD_LOAD(CreateKernel);
  ONEFOLD_LOAD(CreateProgramWithSource);
  ONEFOLD_LOAD(EnqueueNDRangeKernel);
  ONEFOLD_LOAD(EnqueueReadBuffer);
  ONEFOLD_LOAD(EnqueueWriteBuffer);
  ONEFOLD_LOAD(Finish);
  ONEFOLD_LOAD(Flush);
  ONEFOLD_LOAD(GetDeviceIDs);
  ONEFOLD_LOAD(GetDeviceInfo);
  ONEFOLD_LOAD(GetPlatformIDs);
  ONEFOLD_LOAD(GetProgramBuildInfo);
  ONEFOLD_LOAD(ReleaseKernel);
  ONEFOLD_LOAD(ReleaseMemObject);
  ONEFOLD_LOAD(ReleaseProgram);
  ONEFOLD_LOAD(SetKernelArg);
#undef ONEFOLD_LOAD
};

/// Never destroyed, like the devices.
inline const Api& api() {
  static const auto* const loaded = new Api;
  return *loaded;
}

inline void check_status(cl_int status, const char* call) {
  const bool is_memory = status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;
  check(status == CL_SUCCESS, is_memory ? ErrorKind::memory : ErrorKind::state, "OpenCL's ", call,
        is_memory ? " ran out of memory, with status " : " failed with status ", status);
}

}  // namespace onefold::opencl
