#include "onefold/ops/diag.h"

#include "listing.h"

namespace onefold::python {

void bind_diag(nb::module_& m) {
  define(m, "diag", diag, "x"_a, "offset"_a = 0, "padding_value"_a = 0, keywords, out(),
         "A vector gives a square matrix with it on diagonal `offset`, and padding_value elsewhere.\n\n"
         "A matrix gives a copy of that diagonal, which is empty when the offset lies beyond the matrix.");
}

}  // namespace onefold::python
