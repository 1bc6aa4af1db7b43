#include "onefold/ops/complex.h"

#include "listing.h"

namespace onefold::python {

void bind_complex(nb::module_& /*m*/) {}

}  // namespace onefold::python
