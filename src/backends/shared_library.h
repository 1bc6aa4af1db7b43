#pragma once

#include <initializer_list>
#include <string>

#include "onefold/error.h"

namespace onefold {

/// A library loaded at run time, so that one build runs with or without it. It is never unloaded.
class SharedLibrary {
 public:
  /// Loads the first of `names` that can be loaded. Otherwise the error names `what` is missing, and says why.
  SharedLibrary(const std::string& what, std::initializer_list<std::string> names);

  /// Throws if the library has no such function.
  template <class Function>
  Function* get(const char* symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }

 private:
  void* address_of(const char* symbol) const;

  std::string name_;
  void* handle_ = nullptr;
};

}  // namespace onefold
