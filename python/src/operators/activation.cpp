#include "onefold/ops/activation.h"

#include "listing.h"

namespace onefold::python {

void bind_activation(nb::module_& m) {
  define(m, "logsumexp", logsumexp, "x"_a, optional("axis"), keywords, "keepdims"_a = false, out(),
         "log(sum(exp(x))), without its overflow. No elements give -inf.");
  unary(m, "relu", relu, "maximum(x, 0), with gradient 0 at 0.");
  unary(m, "sigmoid", sigmoid, "1 / (1 + exp(-x)).");
  unary(m, "softplus", softplus, "log(1 + exp(x)), without its overflow.");
  unary(m, "silu", silu, "x * sigmoid(x).");
  define(m, "gelu", gelu, "x"_a, "approximate"_a = "none", keywords, out(),
         "x times the normal distribution function of x. approximate is 'none' or 'tanh'.");
  define(m, "softmax", softmax, "x"_a, "axis"_a = -1, keywords, out(), "exp(x) / sum(exp(x)), without its overflow.");
  define(m, "log_softmax", log_softmax, "x"_a, "axis"_a = -1, keywords, out(),
         "log(softmax(x)), without its underflow.");
}

}  // namespace onefold::python
