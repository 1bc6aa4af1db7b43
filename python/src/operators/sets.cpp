#include "onefold/ops/sets.h"

#include "listing.h"

namespace onefold::python {

void bind_sets(nb::module_& /*m*/) {}

}  // namespace onefold::python
