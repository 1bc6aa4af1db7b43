#pragma once

#include <string>
#include <vector>

#include "onefold/error.h"

namespace onefold {

/// A library loaded at run time, so that one build runs with or without it. It is never unloaded.
class SharedLibrary {
 public:
  /// Loads the first of `names` that can be loaded. Otherwise the error names `what` is missing, and says why.
  SharedLibrary(const std::string& what, const std::vector<std::string>& names);

  /// Throws if the library has no such function.
  template <class Function>
  Function* get(const char* symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }

  /// Loads `file` too, if it is in the library's folder. The library then finds it by name, whatever the loader's path.
  void load_neighbour(const std::string& file) const;

 private:
  void* address_of(const char* symbol) const;

  std::string name_;
  void* handle_ = nullptr;
};

}  // namespace onefold
