#include "onefold/ops/pooling.h"

#include "listing.h"

namespace onefold::python {

void bind_pooling(nb::module_& /*m*/) {}

}  // namespace onefold::python
