#include "onefold/ops/norm.h"

#include "listing.h"

namespace onefold::python {

void bind_norm(nb::module_& m) {
  define(m, "p_norm", p_norm, "x"_a, "porder"_a = 2.0, "axis"_a = -1, "epsilon"_a = 1e-12, "keepdim"_a = false,
         "asvector"_a = false, keywords, out(),
         "linalg.vector_norm with Paddle's parameters: over one axis, or all with asvector. epsilon has no effect.");
  nb::module_ extension = m.def_submodule("linalg");
  define(extension, "vector_norm", linalg::vector_norm, "x"_a, keywords, optional("axis"), "keepdims"_a = false,
         "ord"_a = 2, out(),
         "sum(abs(x) ** ord) ** (1 / ord), with no overflow or underflow when the result fits.\n\n"
         "Order 0 counts the nonzero elements, and inf and -inf give the largest and smallest magnitude. The\n"
         "gradient is 0 at an element that is 0, and wherever the norm is 0.");
  define(
      m, "cdist", cdist, "x1"_a, "x2"_a, "p"_a = 2.0, keywords, out(),
      "The p-norm of the difference between each row of x1 [..., m, k] and each row of x2 [..., n, k].\n\n"
      "The result is [..., m, n], the leading axes broadcast, and p is not negative. It subtracts, and so keeps the\n"
      "digits that a form with matrix products loses.");
}

}  // namespace onefold::python
