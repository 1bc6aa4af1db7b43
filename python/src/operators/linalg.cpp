#include "onefold/ops/linalg.h"

#include "listing.h"

namespace onefold::python {

void bind_linalg(nb::module_& m) {
  binary(m, "matmul", matmul, "The matrix product over the last two axes; the others broadcast. Vectors are allowed.");
  define(m, "vecdot", vecdot, "x1"_a, "x2"_a, keywords, "axis"_a = -1, out(),
         "The sum of conj(x1) * x2 along the axis.");
  define(m, "linear", linear, "x"_a, "weight"_a, optional("bias"), keywords, out(), "x @ weight.T + bias.");
  nb::module_ extension = m.def_submodule("linalg");
  define(extension, "cross", linalg::cross, "x1"_a, "x2"_a, keywords, "axis"_a = -1, out(),
         "The cross product of the vectors along the axis, which has size 3 in both. The other axes broadcast.");
  binary(extension, "outer", linalg::outer, "The matrix x1[i] * x2[j] of two vectors.");
  define(extension, "diagonal", linalg::diagonal, "x"_a, keywords, "offset"_a = 0, out(),
         "A copy of x[..., i, i + offset].");
  define(extension, "trace", linalg::trace, "x"_a, keywords, "offset"_a = 0, optional("dtype"), out(),
         "The sum of x[..., i, i + offset], with the dtypes of sum.");
}

}  // namespace onefold::python
