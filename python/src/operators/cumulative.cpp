#include "onefold/ops/cumulative.h"

#include "listing.h"

namespace onefold::python {

void bind_cumulative(nb::module_& m) {
  define(m, "cumulative_sum", cumulative_sum, "x"_a, optional("axis"), keywords, optional("dtype"),
         "include_initial"_a = false, out(),
         "The running sums, with dtypes as for sum. include_initial puts a 0 first. Only a vector needs no axis.");
  define(
      m, "cumulative_prod", cumulative_prod, "x"_a, optional("axis"), keywords, optional("dtype"),
      "include_initial"_a = false, out(),
      "The running products, with dtypes as for prod. include_initial puts a 1 first. Only a vector needs no axis.\n\n"
      "A product is right whenever it fits, also after one that does not. So are its derivatives, at zeros too.");
  define(m, "diff", diff, "x"_a, "n"_a = 1, "axis"_a = -1, keywords, optional("prepend"), optional("append"), out(),
         "n rounds of x[i + 1] - x[i] along the axis, or of != for bool.\n\n"
         "prepend and append first join x as in concat. A number or a 0-D tensor stands for one slice.");
}

}  // namespace onefold::python
