#include "onefold/ops/math.h"

#include "listing.h"

namespace onefold::python {
namespace {

/// A function that is analytic in the whole complex plane, but for poles.
void whole_plane(nb::module_& m, const char* name, Unary function, const char* doc) {
  unary(m, name, function, text(doc, " x may be complex, and integers give float32.").c_str());
}

void with_cut(nb::module_& m, const char* name, Unary function, const char* doc, const char* cut) {
  const char* side = ", where\nthe sign of the zero part picks the side.";
  unary(m, name, function,
        text(doc, " Integers give float32.\n\nA complex x gives the principal value. The branch cut is ", cut, side)
            .c_str());
}

}  // namespace

void bind_math(nb::module_& m) {
  const char* negatives = "the real axis below 0";
  const char* outer_reals = "the real axis beyond -1 and 1";
  const char* outer_imaginaries = "the imaginary axis beyond -1j and 1j";
  whole_plane(m, "exp", exp, "e ** x.");
  whole_plane(m, "expm1", expm1, "exp(x) - 1, accurate near 0.");
  with_cut(m, "log", log, "The natural logarithm, and NaN for a real x below 0.", negatives);
  with_cut(m, "log1p", log1p, "log(1 + x), accurate near 0.", "the real axis below -1");
  with_cut(m, "log2", log2, "The logarithm to base 2, exact for a real power of 2.", negatives);
  with_cut(m, "log10", log10, "The logarithm to base 10, exact for a real power of 10.", negatives);
  binary(m, "logaddexp", logaddexp,
         "log(exp(x1) + exp(x2)), without its overflow. Equal infinities share the gradient.");
  with_cut(m, "sqrt", sqrt, "The square root, and NaN for a real x below 0.", negatives);
  with_cut(m, "rsqrt", rsqrt, "1 / sqrt(x).", negatives);
  binary(
      m, "hypot", hypot,
      "sqrt(x1 ** 2 + x2 ** 2), without its overflow or underflow. An infinity wins over NaN, and the gradient at the\n"
      "origin is 0.");
  whole_plane(m, "sin", sin, "The sine of x radians.");
  whole_plane(m, "cos", cos, "The cosine of x radians.");
  whole_plane(m, "tan", tan, "The tangent of x radians.");
  with_cut(m, "asin", asin, "The inverse sine, in [-pi / 2, pi / 2], and NaN for a real x outside [-1, 1].",
           outer_reals);
  with_cut(m, "acos", acos, "The inverse cosine, in [0, pi], and NaN for a real x outside [-1, 1].", outer_reals);
  with_cut(m, "atan", atan, "The inverse tangent, in [-pi / 2, pi / 2].", outer_imaginaries);
  binary(m, "atan2", atan2, "The angle of the point (x2, x1), in [-pi, pi].");
  whole_plane(m, "sinh", sinh, "The hyperbolic sine.");
  whole_plane(m, "cosh", cosh, "The hyperbolic cosine.");
  whole_plane(m, "tanh", tanh, "The hyperbolic tangent.");
  with_cut(m, "asinh", asinh, "The inverse hyperbolic sine.", outer_imaginaries);
  with_cut(m, "acosh", acosh, "The inverse hyperbolic cosine, and NaN for a real x below 1.", "the real axis below 1");
  with_cut(m, "atanh", atanh, "The inverse hyperbolic tangent, and NaN for a real x outside [-1, 1].", outer_reals);
  unary(m, "erf", erf, "The error function.");
  unary(m, "erfc", erfc, "1 - erf(x), accurate for large x.");
  unary(m, "erfinv", erfinv, "The inverse of erf. It is infinite at -1 and 1, and NaN beyond them.");
  binary(m, "copysign", copysign, "The magnitude of x1 with the sign of x2.");
  binary(m, "nextafter", nextafter,
         "The value of the dtype that follows x1 on the way to x2, or x2 if they are equal. Unless they are, the\n"
         "gradient goes to x1.");
  unary(m, "floor", floor, "Rounds down. The dtype is kept.");
  unary(m, "ceil", ceil, "Rounds up. The dtype is kept.");
  unary(m, "trunc", trunc, "Rounds toward zero. The dtype is kept.");
  unary(m, "round", round,
        "Rounds to the nearest integer, ties to even, each part of a complex x by itself. The dtype is kept.");
}

}  // namespace onefold::python
