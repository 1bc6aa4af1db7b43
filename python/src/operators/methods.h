// The operators that a tensor also has as methods.
#pragma once

#include <span>
#include <string_view>

#include "callee.h"

namespace onefold::python {

struct Method {
  using Call = nb::object (*)(const Callee& callee, PyObject* const* given, std::size_t positional, PyObject* keywords);

  std::string_view name;
  std::string_view operator_name = name;
  /// If set, it makes the call, and takes the operator's second argument whole or as a list of arguments.
  Call spread = nullptr;
  std::string_view note = {};  ///< What the docstring adds to the operator's contract.
};

std::span<const Method> methods();

}  // namespace onefold::python
