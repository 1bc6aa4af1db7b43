#pragma once

#include "bindings.h"

namespace onefold::python {

/// The submodule that the package's Python code is built on.
void bind_support(nb::module_& support);

/// Lets `inspect.signature` and `pickle` take the bound functions and methods. Calls cost no more for it.
void open_functions_to_inspection(const nb::module_& module);

/// A function of one of the package's private modules, which is imported when it is first needed.
inline nb::object package_function(const char* module, const char* name) {
  return nb::module_::import_(text("onefold.", module).c_str()).attr(name);
}

}  // namespace onefold::python
