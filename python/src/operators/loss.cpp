#include "onefold/ops/loss.h"

#include "listing.h"

namespace onefold::python {

void bind_loss(nb::module_& /*m*/) {}

}  // namespace onefold::python
