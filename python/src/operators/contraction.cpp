#include "onefold/ops/contraction.h"

#include "listing.h"

namespace onefold::python {

void bind_contraction(nb::module_& /*m*/) {}

}  // namespace onefold::python
