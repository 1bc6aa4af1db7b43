#include "onefold/ops/normalization.h"

#include "listing.h"

namespace onefold::python {

void bind_normalization(nb::module_& m) {
  define(m, "rms_norm", rms_norm, "x"_a, optional("weight"), optional("eps"), keywords, out(),
         "x / sqrt(mean(x ** 2) + eps) * weight, over the last axis or the axes of weight.\n\n"
         "Without eps, it is the machine epsilon of float32, or of float64 for float64.");
  define(m, "layer_norm", layer_norm, "x"_a, optional("weight"), optional("bias"), "eps"_a = 1e-5, keywords, out(),
         "(x - mean(x)) / sqrt(var(x) + eps) * weight + bias, over the last axis or the axes of weight.");
}

}  // namespace onefold::python
