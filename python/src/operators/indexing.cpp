#include "onefold/ops/indexing.h"

#include "listing.h"

namespace onefold::python {

void bind_indexing(nb::module_& m) {
  define(m, "take", take, "x"_a, "indices"_a, optional("axis"), keywords, out(),
         "The elements at these positions of the axis, or of the flattened tensor.");
  define(m, "take_along_axis", take_along_axis, "x"_a, "indices"_a, "axis"_a = -1, keywords, out(),
         "result[i, j, k] = x[i, indices[i, j, k], k] for axis 1. The other axes broadcast.");
  define(m, "embedding", embedding, "input"_a, "weight"_a, keywords, out(),
         "The rows of weight that input names. An id outside [0, rows) is an error.");
}

}  // namespace onefold::python
