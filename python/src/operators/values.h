// The registry's values, to and from Python.
#pragma once

#include "../arguments.h"
#include "onefold/registry.h"

namespace onefold::python {

/// `object` as an argument of exactly the parameter's type.
registry::Value to_value(const registry::Parameter& parameter, nb::handle object, Siblings siblings);
/// What a Python caller would pass for the parameter's default, which it must have.
nb::object default_of(const registry::Parameter& parameter);

}  // namespace onefold::python
