#include "onefold/ops/reduction.h"

#include "listing.h"

namespace onefold::python {
namespace {

using Reducing = Tensor (*)(const Tensor&, const Axes&, bool, Out);

void reduction(nb::module_& m, const char* name, Reducing function, const char* doc) {
  define(m, name, function, "x"_a, optional("axis"), keywords, "keepdims"_a = false, out(), doc);
}

}  // namespace

void bind_reduction(nb::module_& m) {
  define(m, "sum", sum, "x"_a, optional("axis"), keywords, "keepdims"_a = false, optional("dtype"), out(),
         "The sum. x is first converted to dtype, if given; otherwise integers widen to 64 bits.");
  define(m, "prod", prod, "x"_a, optional("axis"), keywords, "keepdims"_a = false, optional("dtype"), out(),
         "The product. x is first converted to dtype, if given; otherwise integers widen to 64 bits.");
  define(m, "var", var, "x"_a, optional("axis"), keywords, "keepdims"_a = false, "correction"_a = 0.0, out(),
         "The sum of squared deviations over (count - correction), and NaN unless that is positive.\n\n"
         "Complex deviations count by their magnitudes, so the result is real.");
  define(m, "std", onefold::std, "x"_a, optional("axis"), keywords, "keepdims"_a = false, "correction"_a = 0.0, out(),
         "The square root of var, also where the variance itself would overflow.");
  reduction(m, "mean", mean, "The mean. Integers give float32, and no elements give NaN.");
  reduction(m, "max", max, "The largest element. NaN propagates, ties share the gradient, an empty axis is an error.");
  reduction(m, "min", min, "The smallest element. NaN propagates, ties share the gradient, an empty axis is an error.");
  reduction(m, "argmax", argmax, "The int64 position of the first maximum or NaN, in row-major order over the axes.");
  reduction(m, "argmin", argmin, "The int64 position of the first minimum or NaN, in row-major order over the axes.");
  reduction(m, "any", any, "Whether any element is nonzero.");
  reduction(m, "all", all, "Whether every element is nonzero.");
}

}  // namespace onefold::python
