#include "backends/cpu/x86/arithmetic.h"
#include "backends/cpu/x86/encoding.h"

namespace onefold::x86 {

Vreg Arithmetic::apply_integer(Primitive primitive, DType dtype, Vreg a, Vreg b) {
  if (primitive == Primitive::abs && is_unsigned(dtype)) return a;
  if (is_short_integer(dtype)) return apply_short(primitive, dtype, a, b);
  const bool wide = size_of(dtype) == 8;
  const auto by_dtype = [&](auto int32, auto uint32, auto int64, auto uint64) {
    const std::array<decltype(int32), 4> mnemonics{int32, uint32, int64, uint64};
    return m_.binary(mnemonics[(wide ? 2 : 0) + (is_unsigned(dtype) ? 1 : 0)], a, b, true);
  };
  const bool is_emulated = wide && !m_.is_avx512();
  switch (primitive) {
    case Primitive::add: return m_.binary(wide ? &G::vpaddq : &G::vpaddd, a, b, true);
    case Primitive::sub: return m_.binary(wide ? &G::vpsubq : &G::vpsubd, a, b);
    case Primitive::mul: return wide ? multiply_64(a, b) : m_.binary(&G::vpmulld, a, b, true);
    case Primitive::neg: return apply(Primitive::sub, dtype, m_.constant(0, 8), a);
    case Primitive::abs:
      if (is_emulated) return apply(Primitive::max, dtype, a, apply(Primitive::neg, dtype, a));
      return m_.unary(wide ? &G::vpabsq : &G::vpabsd, a);
    case Primitive::min:
      if (is_emulated) return select(compare(Primitive::lt, dtype, a, b), a, b);
      return by_dtype(&G::vpminsd, &G::vpminud, &G::vpminsq, &G::vpminuq);
    case Primitive::max:
      if (is_emulated) return select(compare(Primitive::lt, dtype, a, b), b, a);
      return by_dtype(&G::vpmaxsd, &G::vpmaxud, &G::vpmaxsq, &G::vpmaxuq);
    case Primitive::shl: return m_.binary(wide ? &G::vpsllvq : &G::vpsllvd, a, b);
    case Primitive::shr:
      if (is_unsigned(dtype)) return m_.binary(wide ? &G::vpsrlvq : &G::vpsrlvd, a, b);
      return wide ? shift_right_64(a, b) : m_.binary(&G::vpsravd, a, b);
    default: no_instruction(primitive, dtype);
  }
}

Vreg Arithmetic::extended(DType dtype, Vreg x) {
  const int spare = 32 - 8 * size_of(dtype);
  return is_unsigned(dtype) ? x : shift(Primitive::shr, shift(Primitive::shl, x, spare), spare);
}

Vreg Arithmetic::apply_short(Primitive primitive, DType dtype, Vreg a, Vreg b) {
  const bool orders = primitive == Primitive::min || primitive == Primitive::max;
  const bool needs_sign = orders || primitive == Primitive::abs || primitive == Primitive::shr;
  const Vreg result =
      apply(primitive, DType::int32, needs_sign ? extended(dtype, a) : a, orders ? extended(dtype, b) : b);
  if (needs_sign && is_unsigned(dtype)) return result;
  return apply(Primitive::bit_and, dtype, result, m_.constant(2 * sign_bit(dtype) - 1, 4));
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
