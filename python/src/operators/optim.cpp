#include "onefold/ops/optim.h"

#include "listing.h"

namespace onefold::python {

void bind_optim(nb::module_& /*m*/) {}

}  // namespace onefold::python
