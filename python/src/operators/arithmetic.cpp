#include "onefold/ops/arithmetic.h"

#include "listing.h"

namespace onefold::python {
namespace {

void arithmetic(nb::module_& m, const char* name, Aligned function, const char* doc) {
  define(m, name, function, "x1"_a, "x2"_a, keywords, "axis"_a = -1, out(), text(doc, alignment).c_str());
}

}  // namespace

void bind_arithmetic(nb::module_& m) {
  arithmetic(m, "add", add, "x1 + x2. Integers wrap.");
  arithmetic(m, "subtract", subtract, "x1 - x2. Integers wrap.");
  arithmetic(m, "multiply", multiply, "x1 * x2. Integers wrap.");
  arithmetic(m, "divide", divide, "x1 / x2. Integers give float32.");
  arithmetic(
      m, "floor_divide", floor_divide,
      "The floor of the exact quotient, and floor(x1 / x2) where an operand is infinite. Integer division by zero\n"
      "is an error.");
  arithmetic(m, "remainder", remainder, "x1 modulo x2, with the sign of x2. Integer division by zero is an error.");
  arithmetic(m, "maximum", maximum, "The larger operand. NaN propagates, and ties share the gradient.");
  arithmetic(m, "minimum", minimum, "The smaller operand. NaN propagates, and ties share the gradient.");
  arithmetic(
      m, "pow", pow,
      "x1 ** x2. Integer powers are exact, and their exponent must not be negative. A complex power is\n"
      "exp(x2 * log(x1)), but 1 for an exponent of 0, and 0 for a base of 0 if the exponent's real part is positive.\n"
      "For an int from -100 to 100 it is a product of x1 or of its reciprocal.");
  unary(m, "negative", negative, "-x.");
  unary(m, "positive", positive, "+x, as a new tensor.");
  unary(m, "abs", abs, "The magnitude of x, which is real for a complex x. The gradient at 0 is 0.");
  unary(m, "sign", sign, "-1, 0 or 1, and NaN for NaN. For a complex x other than 0 it is x / abs(x).");
  unary(m, "square", square, "x * x.");
  unary(m, "reciprocal", reciprocal, "1 / x. Integers give float32.");
  define(m, "clip", clip, "x"_a, optional("min"), optional("max"), keywords, out(),
         "x held between the bounds that are given. NaN propagates. At a bound, the gradient goes to x.");
}

}  // namespace onefold::python
