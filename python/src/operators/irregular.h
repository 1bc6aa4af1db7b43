#pragma once

#include "../bindings.h"

namespace onefold::python {

/// The functions whose Python form is not that of their C++ declaration.
void bind_irregular_operators(nb::module_& module);

}  // namespace onefold::python
