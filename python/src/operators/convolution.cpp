#include "onefold/ops/convolution.h"

#include "listing.h"

namespace onefold::python {

void bind_convolution(nb::module_& /*m*/) {}

}  // namespace onefold::python
