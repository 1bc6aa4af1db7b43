#include "onefold/ops/factorization.h"

#include "listing.h"

namespace onefold::python {

void bind_factorization(nb::module_& /*m*/) {}

}  // namespace onefold::python
