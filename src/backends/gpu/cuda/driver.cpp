#include "backends/gpu/cuda/driver.h"

namespace onefold::cuda {

const Driver& driver() {
  static const auto* const loaded = new Driver;
  return *loaded;
}

void check_status(Status status, const char* call) {
  if (status == Driver::success) return;
  const char* name = nullptr;
  driver().GetErrorName(status, &name);
  fail(status == Driver::out_of_memory ? ErrorKind::memory : ErrorKind::state, "CUDA's ", call, " failed with ",
       name != nullptr ? name : "an unknown error", " (", status, ")");
}

ContextScope::ContextScope(Handle context) noexcept {
  Handle current = nullptr;
  driver().CtxGetCurrent(&current);
  pushed_ = current != context && driver().CtxPushCurrent(context) == Driver::success;
}

ContextScope::~ContextScope() {
  Handle popped = nullptr;
  if (pushed_) driver().CtxPopCurrent(&popped);
}

}  // namespace onefold::cuda
