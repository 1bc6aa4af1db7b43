#include "onefold/ops/activation.h"

#include "listing.h"

namespace onefold::python {

void bind_activation(nb::module_& m) {
  define(m, "logsumexp", logsumexp, "x"_a, optional("axis"), keywords, "keepdims"_a = false, out(),
         "log(sum(exp(x))), without its overflow. No elements give -inf. The gradient at -inf is 0.");
  unary(m, "relu", relu, "maximum(x, 0), with gradient 0 at 0.");
  unary(m, "relu6", relu6, "x held between 0 and 6, with gradient 0 at both. The dtype is kept.");
  define(m, "leaky_relu", leaky_relu, "x"_a, "negative_slope"_a = 0.01, keywords, out(),
         "x where it is positive, and negative_slope * x elsewhere. The gradient at 0 is negative_slope.");
  define(m, "prelu", prelu, "x"_a, "weight"_a, keywords, out(),
         "x where it is positive, and weight * x elsewhere. weight has one element, or is a vector with one for each\n"
         "channel, which is axis 1. The gradient at 0 is weight.");
  define(m, "elu", elu, "x"_a, "alpha"_a = 1.0, keywords, out(),
         "x where it is positive, and alpha * (exp(x) - 1) elsewhere. The gradient at 0 is alpha.");
  define(m, "celu", celu, "x"_a, "alpha"_a = 1.0, keywords, out(),
         "x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere. alpha must not be 0.");
  unary(m, "selu", selu, "1.0507... * elu(x, 1.6732...), which keeps a mean of 0 and a variance of 1.");
  define(m, "hardtanh", hardtanh, "x"_a, "min_val"_a = -1.0, "max_val"_a = 1.0, keywords, out(),
         "x held between min_val and max_val, which must be in that order. The gradient of x at both is 0.");
  unary(m, "hardsigmoid", hardsigmoid, "x / 6 + 1 / 2, held between 0 and 1. The gradient at -3 and 3 is 0.");
  unary(m, "hardswish", hardswish, "x * hardsigmoid(x). The gradient is 0 at -3, and 1 at 3.");
  define(m, "hardshrink", hardshrink, "x"_a, "lambd"_a = 0.5, keywords, out(),
         "0 where abs(x) <= lambd, and x elsewhere. NaN propagates.");
  define(m, "softshrink", softshrink, "x"_a, "lambd"_a = 0.5, keywords, out(),
         "0 where abs(x) <= lambd, and elsewhere x moved toward 0 by lambd, which must not be negative.");
  define(m, "threshold", threshold, "x"_a, "threshold"_a, "value"_a, keywords, out(),
         "value where x <= threshold, and x elsewhere. NaN propagates, and integers give float32.");
  unary(m, "sigmoid", sigmoid, "1 / (1 + exp(-x)).");
  unary(m, "logsigmoid", logsigmoid, "log(sigmoid(x)), without its underflow.");
  define(
      m, "softplus", softplus, "x"_a, "beta"_a = 1.0, optional("threshold"), keywords, out(),
      "log(1 + exp(beta * x)) / beta, without its overflow. If a threshold is given, it is x where beta * x is over\n"
      "that. beta must not be 0.");
  unary(m, "softsign", softsign, "x / (1 + abs(x)), and its limit at infinity.");
  unary(m, "tanhshrink", tanhshrink, "x - tanh(x), accurate near 0.");
  unary(m, "mish", mish, "x * tanh(softplus(x)).");
  unary(m, "silu", silu, "x * sigmoid(x).");
  define(m, "gelu", gelu, "x"_a, "approximate"_a = "none", keywords, out(),
         "x times the normal distribution function of x. approximate is 'none' or 'tanh'.");
  define(m, "glu", glu, "x"_a, "axis"_a = -1, keywords, out(),
         "a * sigmoid(b), for the first half a and the second half b of the axis, whose size must be even.");
  define(m, "softmax", softmax, "x"_a, "axis"_a = -1, keywords, out(),
         "exp(x) / sum(exp(x)), without its overflow. A row that is all -inf gives NaN, and a gradient of 0.");
  define(m, "log_softmax", log_softmax, "x"_a, "axis"_a = -1, keywords, out(),
         "log(softmax(x)), without its underflow, and accurate where softmax is near 1.");
}

}  // namespace onefold::python
