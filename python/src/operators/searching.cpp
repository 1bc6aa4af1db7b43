#include "onefold/ops/searching.h"

#include "listing.h"

namespace onefold::python {

void bind_searching(nb::module_& m) {
  define(m, "nonzero", nonzero, "x"_a, keywords, optional("size"), "fill_value"_a = -1,
         "For each axis, the int64 positions of the nonzero elements, in row-major order. x must not be 0-D.\n\n"
         "Without size the length depends on data, so the call waits for the device, and is an error under compile\n"
         "and vmap. With it, the results are cut to that length, or padded to it with fill_value.");
  define(m, "count_nonzero", count_nonzero, "x"_a, optional("axis"), keywords, "keepdims"_a = false, out(),
         "The number of nonzero elements, as int64. NaN is nonzero.");
  define(m, "searchsorted", searchsorted, "x1"_a, "x2"_a, keywords, "side"_a = "left", optional("sorter"), out(),
         "The int64 position at which each element of x2 could enter the sorted vector x1.\n\n"
         "side is 'left' for the first such position, and 'right' for the last. x1, or x1[sorter], must be in the\n"
         "order that sort gives, with NaN last. Each search takes logarithmic time.");
}

}  // namespace onefold::python
