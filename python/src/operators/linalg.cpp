#include "onefold/ops/linalg.h"

#include "listing.h"

namespace onefold::python {

void bind_linalg(nb::module_& m) {
  binary(m, "matmul", matmul, "The matrix product over the last two axes; the others broadcast. Vectors are allowed.");
  define(m, "vecdot", vecdot, "x1"_a, "x2"_a, keywords, "axis"_a = -1, out(), "The sum of x1 * x2 along the axis.");
  define(m, "linear", linear, "x"_a, "weight"_a, optional("bias"), keywords, out(), "x @ weight.T + bias.");
}

}  // namespace onefold::python
