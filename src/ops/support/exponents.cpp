#include "ops/support/exponents.h"

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/complex.h"
#include "onefold/ops/logic.h"
#include "onefold/primitives.h"
#include "ops/support/promotion.h"

namespace onefold::ops {

Tensor exponent_of(const Tensor& magnitude) {
  const FloatFormat format(magnitude.dtype());
  const Tensor biased = primitive::bitcast(magnitude, format.bits) >> format.fraction_bits;
  return minimum(maximum(biased - format.bias, 1 - format.bias), format.bias - 1);
}

Tensor power_of_two(const Tensor& exponent, DType dtype) {
  const FloatFormat format(dtype);
  return primitive::bitcast((convert(exponent, format.bits) + format.bias) << format.fraction_bits, real_dtype(dtype));
}

Tensor largest_part(const Tensor& x) { return is_complex(x.dtype()) ? maximum(abs(real(x)), abs(imag(x))) : abs(x); }

}  // namespace onefold::ops
