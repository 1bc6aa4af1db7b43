#include "onefold/ops/math.h"

#include "listing.h"

namespace onefold::python {

void bind_math(nb::module_& m) {
  unary(m, "exp", exp, "e ** x. Integers give float32.");
  unary(m, "expm1", expm1, "exp(x) - 1, accurate near 0.");
  unary(m, "log", log, "The natural logarithm. Integers give float32.");
  unary(m, "log1p", log1p, "log(1 + x), accurate near 0.");
  unary(m, "sqrt", sqrt, "The square root. Integers give float32.");
  unary(m, "rsqrt", rsqrt, "1 / sqrt(x).");
  unary(m, "sin", sin, "The sine of x radians.");
  unary(m, "cos", cos, "The cosine of x radians.");
  unary(m, "tan", tan, "The tangent of x radians.");
  unary(m, "tanh", tanh, "The hyperbolic tangent.");
  unary(m, "erf", erf, "The error function.");
  unary(m, "erfc", erfc, "1 - erf(x), accurate for large x.");
  binary(m, "atan2", atan2, "The angle of the point (x2, x1), in [-pi, pi].");
  binary(m, "copysign", copysign, "The magnitude of x1 with the sign of x2.");
  unary(m, "floor", floor, "Rounds down. The dtype is kept.");
  unary(m, "ceil", ceil, "Rounds up. The dtype is kept.");
  unary(m, "trunc", trunc, "Rounds toward zero. The dtype is kept.");
  unary(m, "round", round, "Rounds to the nearest integer, ties to even. The dtype is kept.");
}

}  // namespace onefold::python
