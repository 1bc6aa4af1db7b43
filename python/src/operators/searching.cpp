#include "onefold/ops/searching.h"

#include "listing.h"

namespace onefold::python {

void bind_searching(nb::module_& /*m*/) {}

}  // namespace onefold::python
