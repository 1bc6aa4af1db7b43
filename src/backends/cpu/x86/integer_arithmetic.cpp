#include "backends/cpu/x86/arithmetic.h"
#include "backends/cpu/x86/encoding.h"

namespace onefold::x86 {

Vreg Arithmetic::apply_integer(Primitive primitive, DType dtype, Vreg a, Vreg b) {
  const bool wide = size_of(dtype) == 8;
  switch (primitive) {
    case Primitive::add: return m_.binary(wide ? &G::vpaddq : &G::vpaddd, a, b, true);
    case Primitive::sub: return m_.binary(wide ? &G::vpsubq : &G::vpsubd, a, b);
    case Primitive::mul: return wide ? multiply_64(a, b) : m_.binary(&G::vpmulld, a, b, true);
    case Primitive::neg: return apply(Primitive::sub, dtype, m_.constant(0, 8), a);
    case Primitive::abs: return apply(Primitive::max, dtype, a, apply(Primitive::neg, dtype, a));
    case Primitive::min:
      return wide ? select(compare(Primitive::lt, dtype, a, b), a, b) : m_.binary(&G::vpminsd, a, b, true);
    case Primitive::max:
      return wide ? select(compare(Primitive::lt, dtype, a, b), b, a) : m_.binary(&G::vpmaxsd, a, b, true);
    case Primitive::shl: return m_.binary(wide ? &G::vpsllvq : &G::vpsllvd, a, b);
    case Primitive::shr: return wide ? shift_right_64(a, b) : m_.binary(&G::vpsravd, a, b);
    default: no_instruction(primitive, dtype);
  }
}

Vreg Arithmetic::shift_right_64(Vreg x, Vreg count) {
  if (m_.is_avx512()) return m_.binary(&G::vpsravq, x, count);
  const Vreg sign = compare(Primitive::lt, DType::int64, x, m_.constant(0, 8));
  return m_.binary(&G::vxorps, m_.binary(&G::vpsrlvq, m_.binary(&G::vxorps, x, sign), count), sign);
}

Vreg Arithmetic::multiply_64(Vreg a, Vreg b) {
  if (m_.is_avx512()) return m_.binary(&G::vpmullq, a, b, true);
  const Vreg half = m_.constant(32, 8);
  const Vreg cross_a = m_.binary(&G::vpmuludq, m_.binary(&G::vpsrlvq, a, half), b);
  const Vreg cross_b = m_.binary(&G::vpmuludq, m_.binary(&G::vpsrlvq, b, half), a);
  const Vreg high = m_.binary(&G::vpsllvq, m_.binary(&G::vpaddq, cross_a, cross_b), half);
  return m_.binary(&G::vpaddq, m_.binary(&G::vpmuludq, a, b), high);
}

Vreg Arithmetic::shift(Primitive primitive, Vreg x, int count) {
  return m_.op({x}, 0, [this, primitive, count](const Assigned& r) {
    primitive == Primitive::shl ? m_.vpslld(r.result, r.reg[0], count) : m_.vpsrad(r.result, r.reg[0], count);
  });
}

}  // namespace onefold::x86
