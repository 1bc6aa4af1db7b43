#include "onefold/ops/interpolation.h"

#include "listing.h"

namespace onefold::python {

void bind_interpolation(nb::module_& /*m*/) {}

}  // namespace onefold::python
