// Huawei Ascend: the shim for AscendCL, and the limits of DIOPI's port. It has not run on the hardware.

#include <bit>
#include <stdexcept>

#include "onefold/error.h"
#include "operands.h"
#include "vendor.h"

namespace onefold::diopi {
namespace {

constexpr int already_initialized = 100002;
constexpr int huge_pages_first = 0;
constexpr int host_to_device = 1;
constexpr int device_to_host = 2;
constexpr int overflow_to_infinity = 1;

/// A function of AscendCL.
template <class... Parameters>
class Acl {
 public:
  Acl(const Library& library, const char* name)
      : name_(name), function_(library.get<int(Parameters...)>(name)), message_(library.get<Text()>(message_name)) {}

  int status(Parameters... arguments) const { return function_(arguments...); }
  void operator()(Parameters... arguments) const { require(status(arguments...)); }

  void require(int code) const {
    if (code == 0) return;
    const Text message = message_();
    throw std::runtime_error(text(name_, " gave error ", code, message ? ": " : "", message ? message : ""));
  }

 private:
  static constexpr const char* message_name = "aclGetRecentErrMsg";

  const char* name_;
  int (*function_)(Parameters...);
  Text (*message_)();
};

class AscendRuntime final : public Runtime {
 public:
  AscendRuntime(const Library& library, int index) : library_(library) {
    Acl<std::int32_t>(library, "aclrtSetDevice")(index);
    Acl<void**>(library, "aclrtGetCurrentContext")(&context_);
    // Older toolkits and chips lack this mode, and can only saturate.
    if (library.find("aclrtSetDeviceSatMode") != nullptr) {
      Acl<int>(library, "aclrtSetDeviceSatMode").status(overflow_to_infinity);
    }
    Acl<void**>(library, "aclrtCreateStream")(&stream_);
  }

  void select() override { set_context_(context_); }
  void* stream() override { return stream_; }
  void wait() override { wait_(stream_); }

  void* allocate(std::size_t bytes) override {
    void* block = nullptr;
    return allocate_.status(&block, bytes, huge_pages_first) == 0 ? block : nullptr;
  }

  void free(void* block) override { free_(block); }
  void upload(void* to, const void* from, std::size_t bytes) override { copy_(to, bytes, from, bytes, host_to_device); }
  void download(void* to, const void* from, std::size_t bytes) override {
    copy_(to, bytes, from, bytes, device_to_host);
  }

 private:
  const Library& library_;
  Acl<void*> set_context_{library_, "aclrtSetCurrentContext"};
  Acl<void*> wait_{library_, "aclrtSynchronizeStream"};
  Acl<void**, std::size_t, int> allocate_{library_, "aclrtMalloc"};
  Acl<void*> free_{library_, "aclrtFree"};
  Acl<void*, std::size_t, const void*, std::size_t, int> copy_{library_, "aclrtMemcpy"};
  void* context_ = nullptr;
  void* stream_ = nullptr;
};

int start(const Library& library) {
  const Acl<Text> initialize(library, "aclInit");
  if (const int code = initialize.status(nullptr); code != already_initialized) initialize.require(code);
  std::uint32_t devices = 0;
  Acl<std::uint32_t*>(library, "aclrtGetDeviceCount")(&devices);
  return static_cast<int>(devices);
}

OnefoldReason screen(const OnefoldCall& call) {
  const bool is_half = is_among(dtype_of(call), halves);
  if (is_composite(call, "rotary_embedding")) {
    if (call.attributes[1] != 0) return "Ascend's rotary embedding is never interleaved";
    if (call.inputs[0]->rank > 4) return "Ascend's rotary embedding takes at most 4 axes";
    if (is_half) return "Ascend's rotary embedding rounds a half type at every step";
  } else if (is_composite(call, "vector_norm")) {
    const auto p = std::bit_cast<double>(call.attributes[call.attribute_count - 1]);
    if (p != 0 && p != 1 && p != 2 && p != 3) return "Ascend's norm takes only the orders 0, 1, 2 and 3";
  } else if (is_composite(call, "linear")) {
    if (is_half && call.inputs[2] != nullptr) return "Ascend rounds a half type before it adds the bias";
  } else if (call.op == ONEFOLD_OP_SCATTER_SET || call.op == ONEFOLD_OP_SCATTER_ADD) {
    const OnefoldTensor* out = call.outputs[0];
    if (out->dtype == ONEFOLD_INT64 || out->shape[call.attributes[0]] > INT32_MAX) {
      return "Ascend's scatter narrows values and indices to 32 bits";
    }
  }
  return nullptr;
}

std::unique_ptr<Runtime> open(const Library& library, int index) {
  return std::make_unique<AscendRuntime>(library, index);
}

}  // namespace

const Profile profile{.name = "ascend",
                      .setting = "ONEFOLD_ASCEND_DIOPI",
                      .dtypes = bools | integers | floats,
                      .max_rank = 8,
                      .screen = screen,
                      .start = start,
                      .open = open};

}  // namespace onefold::diopi
