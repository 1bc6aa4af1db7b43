#include "onefold/ops/complex.h"

#include "listing.h"

namespace onefold::python {

void bind_complex(nb::module_& m) {
  unary(m, "real", real, "The real parts, as a new tensor. A tensor that is not complex is copied.");
  unary(m, "imag", imag, "The imaginary parts, as a new tensor. A tensor that is not complex gives zeros.");
  unary(m, "conj", conj, "x with its imaginary parts negated, as a new tensor.");
  unary(m, "angle", angle, "atan2(imag(x), real(x)), in [-pi, pi]. Integers give float32. The gradient at 0 is 0.");
  define(m, "complex", complex, "real"_a, "imag"_a, keywords, out(),
         "real + imag * 1j, exactly, even of infinities and NaN.\n\n"
         "The operands are real, and are promoted and broadcast. float64 gives complex128, and all else complex64.");
}

}  // namespace onefold::python
