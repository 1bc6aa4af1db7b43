#include "onefold/ops/cumulative.h"

#include "listing.h"

namespace onefold::python {

void bind_cumulative(nb::module_& m) {
  define(m, "cumulative_sum", cumulative_sum, "x"_a, optional("axis"), keywords, optional("dtype"),
         "include_initial"_a = false, out(),
         "The running sums, with dtypes as for sum. include_initial puts a 0 first. Only a vector needs no axis.");
}

}  // namespace onefold::python
