#include "onefold/ops/sorting.h"

#include "listing.h"

namespace onefold::python {

void bind_sorting(nb::module_& m) {
  define(m, "sort", sort, "x"_a, "axis"_a = -1, keywords, "descending"_a = false, "stable"_a = true, out(),
         "x in order along the axis. NaN counts as the largest, and equal elements always keep their order.");
  define(m, "argsort", argsort, "x"_a, "axis"_a = -1, keywords, "descending"_a = false, "stable"_a = true, out(),
         "The int64 positions from which sort takes its elements.");
}

}  // namespace onefold::python
