#include "onefold/ops/padding.h"

#include "listing.h"

namespace onefold::python {

void bind_padding(nb::module_& m) {
  define(m, "pad", pad, "x"_a, "pad"_a, "mode"_a = "constant", optional("value"), keywords, out(),
         "Adds elements around up to six of the last axes of x. pad has pairs of widths, before and after, and starts\n"
         "with the last axis. A negative width removes elements.\n\n"
         "mode 'constant' adds value, which is 0 by default. 'reflect' mirrors x about its first and last elements,\n"
         "and needs widths less than the size. 'replicate' repeats those elements. 'circular' wraps around, and needs\n"
         "widths of at most the size.");
}

}  // namespace onefold::python
