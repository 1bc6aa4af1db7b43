#include "listing.h"

namespace onefold::python {

void bind_operators(nb::module_& module) {
  bind_creation(module);
  bind_arithmetic(module);
  bind_math(module);
  bind_complex(module);
  bind_compare(module);
  bind_logic(module);
  bind_reduction(module);
  bind_norm(module);
  bind_cumulative(module);
  bind_sorting(module);
  bind_searching(module);
  bind_sets(module);
  bind_manipulation(module);
  bind_indexing(module);
  bind_diag(module);
  bind_linalg(module);
  bind_contraction(module);
  bind_factorization(module);
  bind_activation(module);
  bind_normalization(module);
  bind_attention(module);
  bind_rotary(module);
  bind_convolution(module);
  bind_pooling(module);
  bind_padding(module);
  bind_interpolation(module);
  bind_loss(module);
  bind_random(module);
  bind_optim(module);
}

}  // namespace onefold::python
