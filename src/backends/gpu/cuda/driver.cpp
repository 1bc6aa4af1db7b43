#include "backends/gpu/cuda/driver.h"

#include <cstdlib>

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

SharedLibrary toolkit_library(const std::string& what, const std::string& name) {
  int version = 0;
  check_status(driver().DriverGetVersion(&version), "cuDriverGetVersion");
  const std::string newest = text("lib", name, ".so.", version / 1000);
  const std::string older = text("lib", name, ".so.", version / 1000 - 1);
  const char* chosen = std::getenv("CUDA_HOME");
  const std::string home = chosen != nullptr && *chosen != '\0' ? chosen : "/usr/local/cuda";
  return {what,
          {newest, text(home, "/lib64/", newest), text(home, "/lib/", newest), older, text(home, "/lib64/", older),
           text(home, "/lib/", older)}};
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
