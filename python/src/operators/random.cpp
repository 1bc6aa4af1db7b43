#include "onefold/ops/random.h"

#include "listing.h"

namespace onefold::python {

void bind_random(nb::module_& m) {
  define(m, "random_bits", on_device<random_bits>, "shape"_a, "seed"_a, "offset"_a = 0, keywords, out(),
         optional("device"),
         "Random uint32 from Threefry-2x32-20, the same on every device. Not for secrets.\n\n"
         "They are the elements of the seed's sequence from position offset on, in row-major order. Both are integers\n"
         "of up to 64 bits. Pass them to a compiled function as 0-D tensors, since it traces each Python int apart.");
}

}  // namespace onefold::python
