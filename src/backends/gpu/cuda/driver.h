#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/shared_library.h"
#include "onefold/cuda.h"

namespace onefold::cuda {

using Status = int;
using Handle = void*;

/// The calls that the back end makes, declared here so that it builds without the toolkit. Each is named by the symbol
/// that the header of CUDA 12 and 13 binds it to. A `CUdeviceptr` is passed as a pointer.
struct Driver {
  static constexpr Status success = 0;
  static constexpr Status out_of_memory = 2;

  SharedLibrary library{"NVIDIA's driver", {"libcuda.so.1"}};

#define ONEFOLD_LOAD(name, version, ...) \
  Status (*name)(__VA_ARGS__) = library.get<Status(__VA_ARGS__)>("cu" #name version)
  ONEFOLD_LOAD(CtxGetCurrent, "", Handle* context);
  ONEFOLD_LOAD(CtxPopCurrent, "_v2", Handle* context);
  ONEFOLD_LOAD(CtxPushCurrent, "_v2", Handle context);
  ONEFOLD_LOAD(CtxSynchronize, "", void);
  ONEFOLD_LOAD(DeviceGet, "", int* device, int ordinal);
  ONEFOLD_LOAD(DeviceGetAttribute, "", int* value, int attribute, int device);
  ONEFOLD_LOAD(DeviceGetCount, "", int* count);
  ONEFOLD_LOAD(DevicePrimaryCtxRetain, "", Handle* context, int device);
  ONEFOLD_LOAD(DeviceTotalMem, "_v2", std::size_t* bytes, int device);
  ONEFOLD_LOAD(DriverGetVersion, "", int* version);
  ONEFOLD_LOAD(EventCreate, "", Handle* event, unsigned flags);
  ONEFOLD_LOAD(EventDestroy, "_v2", Handle event);
  ONEFOLD_LOAD(EventQuery, "", Handle event);
  ONEFOLD_LOAD(EventRecord, "", Handle event, Stream stream);
  ONEFOLD_LOAD(GetErrorName, "", Status status, const char** name);
  ONEFOLD_LOAD(Init, "", unsigned flags);
  ONEFOLD_LOAD(LaunchKernel, "", Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
               unsigned block_y, unsigned block_z, unsigned shared_bytes, Stream stream, void** parameters,
               void** extra);
  ONEFOLD_LOAD(MemAlloc, "_v2", std::byte** block, std::size_t bytes);
  ONEFOLD_LOAD(MemFree, "_v2", std::byte* block);
  ONEFOLD_LOAD(MemcpyDtoHAsync, "_v2", void* to, const std::byte* from, std::size_t bytes, Stream stream);
  ONEFOLD_LOAD(MemcpyHtoDAsync, "_v2", std::byte* to, const void* from, std::size_t bytes, Stream stream);
  ONEFOLD_LOAD(ModuleGetFunction, "", Handle* function, Handle module, const char* name);
  ONEFOLD_LOAD(ModuleLoadData, "", Handle* module, const void* image);
  ONEFOLD_LOAD(ModuleUnload, "", Handle module);
  ONEFOLD_LOAD(StreamCreate, "", Stream* stream, unsigned flags);
  ONEFOLD_LOAD(StreamDestroy, "_v2", Stream stream);
  ONEFOLD_LOAD(StreamGetCtx, "", Stream stream, Handle* context);
  ONEFOLD_LOAD(StreamGetId, "", Stream stream, std::uint64_t* id);
  ONEFOLD_LOAD(StreamQuery, "", Stream stream);
  ONEFOLD_LOAD(StreamSynchronize, "", Stream stream);
  ONEFOLD_LOAD(StreamWaitEvent, "", Stream stream, Handle event, unsigned flags);
#undef ONEFOLD_LOAD
};

/// Never destroyed, like the devices. While the process exits its calls may fail, so destructors ignore their status.
const Driver& driver();

void check_status(Status status, const char* call);

/// Makes a context current while it lives, and then leaves the thread as it found it. If that fails, so does the next
/// call.
class ContextScope {
 public:
  explicit ContextScope(Handle context) noexcept;
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  bool pushed_;
};

}  // namespace onefold::cuda
