#include "backends/shared_library.h"

#include <dlfcn.h>

namespace onefold {

SharedLibrary::SharedLibrary(const std::string& what, const std::vector<std::string>& names) {
  std::string reasons;
  for (const std::string& name : names) {
    name_ = name;
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    reasons += text(reasons.empty() ? "" : "; ", dlerror());
  }
  fail(ErrorKind::state, "cannot load ", what, " (", reasons, ")");
}

void SharedLibrary::load_neighbour(const std::string& file) const {
  // A library that was found by name is on the loader's path, and so is its neighbour.
  if (const std::size_t slash = name_.rfind('/'); slash != std::string::npos)
    dlopen((name_.substr(0, slash + 1) + file).c_str(), RTLD_NOW | RTLD_LOCAL);
}

void* SharedLibrary::address_of(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  check(address != nullptr, ErrorKind::state, name_, " has no function ", symbol);
  return address;
}

}  // namespace onefold
