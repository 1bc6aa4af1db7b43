#include "onefold/ops/padding.h"

#include "listing.h"

namespace onefold::python {

void bind_padding(nb::module_& /*m*/) {}

}  // namespace onefold::python
