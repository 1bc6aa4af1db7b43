#include "backends/shared_library.h"

#include <dlfcn.h>

namespace onefold {

SharedLibrary::SharedLibrary(const std::string& what, std::initializer_list<std::string> names) {
  std::string reasons;
  for (const std::string& name : names) {
    name_ = name;
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    reasons += text(reasons.empty() ? "" : "; ", dlerror());
  }
  fail(ErrorKind::state, "cannot load ", what, " (", reasons, ")");
}

void* SharedLibrary::address_of(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  check(address != nullptr, ErrorKind::state, name_, " has no function ", symbol);
  return address;
}

}  // namespace onefold
