#include "onefold/ops/attention.h"

#include "listing.h"

namespace onefold::python {

void bind_attention(nb::module_& m) {
  define(
      m, "scaled_dot_product_attention", scaled_dot_product_attention, "query"_a, "key"_a, "value"_a,
      optional("attn_mask"), "dropout_p"_a = 0.0, "is_causal"_a = false, keywords, optional("scale"),
      "enable_gqa"_a = false, optional("dropout_key"), out(),
      "softmax(query @ key.mT * scale + mask) @ value. scale is 1 / sqrt(width) by default.\n\n"
      "A bool attn_mask is true where a query may see a key; any other is added to the scores. is_causal lets\n"
      "query i see keys 0 to i. With enable_gqa, each head (axis -3) of key and value serves a run of query heads.\n"
      "The weights that softmax gives go through dropout, which needs dropout_key unless dropout_p is the number 0.");
}

}  // namespace onefold::python
