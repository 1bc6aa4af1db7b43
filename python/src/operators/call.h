// One call of an operator of the registry, from Python.
#pragma once

#include <optional>
#include <span>

#include "../arguments.h"
#include "onefold/registry.h"

namespace onefold::python {

/// What an argument is when the caller left it out and it has no default.
inline PyObject* missing_argument = nullptr;

struct Callee {
  explicit Callee(const registry::OperatorInfo& info);

  /// `objects` has one for each parameter, then `out` and `device` where the operator takes them. `values` is room for
  /// those of the parameters, all absent.
  nb::object operator()(Siblings objects, registry::Value* values) const;

  const registry::OperatorInfo* info;
  std::string_view name;               ///< For errors.
  std::optional<Neighbour> neighbour;  ///< Only a compare has one.
};

}  // namespace onefold::python
