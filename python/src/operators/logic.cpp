#include "onefold/ops/logic.h"

#include "listing.h"

namespace onefold::python {

void bind_logic(nb::module_& m) {
  define(m, "where", where, "condition"_a, "x1"_a, "x2"_a, keywords, out(),
         "x1 where the condition is nonzero, and x2 elsewhere. All three broadcast.");
  binary(m, "logical_and", logical_and, "Whether both are nonzero.");
  binary(m, "logical_or", logical_or, "Whether either is nonzero.");
  binary(m, "logical_xor", logical_xor, "Whether exactly one is nonzero.");
  unary(m, "logical_not", logical_not, "Whether x is zero.");
  binary(m, "bitwise_and", bitwise_and, "x1 & x2, for integers or bool.");
  binary(m, "bitwise_or", bitwise_or, "x1 | x2, for integers or bool.");
  binary(m, "bitwise_xor", bitwise_xor, "x1 ^ x2, for integers or bool.");
  unary(m, "bitwise_invert", bitwise_invert, "~x, for integers or bool.");
  binary(m, "bitwise_left_shift", bitwise_left_shift, "x1 << x2. A count outside [0, bits) shifts every bit out.");
  binary(m, "bitwise_right_shift", bitwise_right_shift,
         "x1 >> x2, keeping the sign. A count outside [0, bits) shifts every bit out.");
  unary(m, "isnan", isnan, "Whether x, or either part of a complex x, is NaN.");
  unary(m, "isinf", isinf, "Whether x, or either part of a complex x, is inf or -inf.");
  unary(m, "isfinite", isfinite, "Whether x is neither infinite nor NaN.");
  unary(m, "signbit", signbit, "Whether the sign bit is set, as it is in -0.0.");
}

}  // namespace onefold::python
