#include "backends/cpu/jit/polynomials.h"
#include "backends/cpu/x86/arithmetic.h"
#include "backends/cpu/x86/encoding.h"

namespace onefold::x86 {

bool is_native_floating(Primitive primitive, DType dtype) {
  return !is_half(dtype) && primitive != Primitive::rem && !is_transcendental(primitive);
}

Vreg Arithmetic::apply_floating(Primitive primitive, DType dtype, Vreg a, Vreg b) {
  const bool wide = dtype == DType::float64;
  const auto constant = [&](Bits bits) { return m_.constant(bits, size_of(dtype)); };
  switch (primitive) {
    case Primitive::add: return m_.binary(wide ? &G::vaddpd : &G::vaddps, a, b, true);
    case Primitive::sub: return m_.binary(wide ? &G::vsubpd : &G::vsubps, a, b);
    case Primitive::mul: return m_.binary(wide ? &G::vmulpd : &G::vmulps, a, b, true);
    case Primitive::div: return m_.binary(wide ? &G::vdivpd : &G::vdivps, a, b);
    case jit::intrinsic::scale: return m_.binary(wide ? &G::vscalefpd : &G::vscalefps, a, b);
    case jit::intrinsic::exponent: return m_.unary(wide ? &G::vgetexppd : &G::vgetexpps, a);
    case jit::intrinsic::logarithm_edges: {
      // A digit for each class of b, from the right: NaN stays, 0 gives -inf, infinity stays, and negatives give NaN.
      constexpr Bits responses = 0x03530422;
      return m_.op({a, b, constant(responses)}, first | third, [this, wide](const Assigned& r) {
        const bool is_in_place = r.in_memory != 0 && r.reg[0].getIdx() == r.result.getIdx();
        const Vector patched = is_in_place ? r.result : m_.scratch(0);
        if (!is_in_place) m_.vmovaps(patched, r.any(0));
        (m_.*(wide ? &G::vfixupimmpd : &G::vfixupimmps))(patched, r.reg[1], r.any(2), 0);
        if (!is_in_place) m_.vmovaps(r.result, patched);
      });
    }
    case Primitive::sqrt: return m_.unary(wide ? &G::vsqrtpd : &G::vsqrtps, a);
    case Primitive::neg: return apply(Primitive::bit_xor, dtype, a, constant(sign_bit(dtype)));
    case Primitive::abs: return apply(Primitive::bit_and, dtype, a, constant(sign_bit(dtype) - 1));
    case Primitive::copysign: {
      if (m_.is_avx512()) return select_bits(constant(sign_bit(dtype)), b, a);
      const Vreg sign = apply(Primitive::bit_and, dtype, b, constant(sign_bit(dtype)));
      return apply(Primitive::bit_or, dtype, apply(Primitive::abs, dtype, a), sign);
    }
    case Primitive::min:
    case Primitive::max: {
      if (m_.is_avx512()) return extreme_or_nan(primitive, dtype, a, b);
      // The instruction passes on a NaN in `a` alone. One in `b` is made up for by all ones, which is a NaN too.
      const Vreg is_nan = compare_floats(unordered, dtype, b, b);
      return apply(Primitive::bit_or, dtype, clamp(primitive, dtype, a, b), is_nan);
    }
    case Primitive::floor:
    case Primitive::round:
      return m_.op({a}, first, [this, wide, primitive](const Assigned& r) {
        const auto exact = wide ? &G::vrndscalepd : &G::vrndscaleps;
        const auto rounding = m_.is_avx512() ? exact : wide ? &G::vroundpd : &G::vroundps;
        (m_.*rounding)(r.result, r.any(0), primitive == Primitive::floor ? 9 : 8);
      });
    default: no_instruction(primitive, dtype);
  }
}

Vreg Arithmetic::clamp(Primitive primitive, DType dtype, Vreg x, Vreg bound) {
  const bool wide = dtype == DType::float64;
  if (primitive == Primitive::min) return m_.binary(wide ? &G::vminpd : &G::vminps, bound, x);
  return m_.binary(wide ? &G::vmaxpd : &G::vmaxps, bound, x);
}

Vreg Arithmetic::extreme_or_nan(Primitive primitive, DType dtype, Vreg a, Vreg b) {
  return m_.op({a, b}, first, [this, primitive, wide = dtype == DType::float64](const Assigned& r) {
    const auto least = wide ? &G::vminpd : &G::vminps;
    const auto most = wide ? &G::vmaxpd : &G::vmaxps;
    wide ? m_.vcmppd(m_.k1, r.reg[1], r.reg[1], ordered) : m_.vcmpps(m_.k1, r.reg[1], r.reg[1], ordered);
    m_.vmovaps(m_.scratch(0), r.reg[1]);
    (m_.*(primitive == Primitive::min ? least : most))(m_.scratch(0) | m_.k1, r.reg[1], r.any(0));
    m_.vmovaps(r.result, m_.scratch(0));
  });
}

Vreg Arithmetic::multiply_add(DType dtype, Vreg a, Vreg b, Vreg c, bool negate_product, bool negate_addend) {
  using Mnemonic = decltype(&G::vfmadd132ps);
  static constexpr std::array<std::array<Mnemonic, 3>, 8> forms{{
      {&G::vfmadd132ps, &G::vfmadd213ps, &G::vfmadd231ps},
      {&G::vfmsub132ps, &G::vfmsub213ps, &G::vfmsub231ps},
      {&G::vfnmadd132ps, &G::vfnmadd213ps, &G::vfnmadd231ps},
      {&G::vfnmsub132ps, &G::vfnmsub213ps, &G::vfnmsub231ps},
      {&G::vfmadd132pd, &G::vfmadd213pd, &G::vfmadd231pd},
      {&G::vfmsub132pd, &G::vfmsub213pd, &G::vfmsub231pd},
      {&G::vfnmadd132pd, &G::vfnmadd213pd, &G::vfnmadd231pd},
      {&G::vfnmsub132pd, &G::vfnmsub213pd, &G::vfnmsub231pd},
  }};
  const auto& form = forms[(dtype == DType::float64 ? 4 : 0) + (negate_product ? 2 : 0) + (negate_addend ? 1 : 0)];
  return m_.op({a, b, c}, first | second | third, [this, &form](const Assigned& r) {
    const auto is_result = [&](int k) { return k != r.in_memory && r.reg[k].getIdx() == r.result.getIdx(); };
    if (!is_result(2) && (is_result(0) || is_result(1))) {
      const int other = is_result(0) ? 1 : 0;
      if (other == r.in_memory) return (m_.*form[0])(r.result, r.reg[2], r.any(other));
      return (m_.*form[1])(r.result, r.reg[other], r.any(2));
    }
    if (!is_result(2)) m_.vmovaps(r.result, r.any(2));
    const int left = r.in_memory == 0 ? 1 : 0;
    (m_.*form[2])(r.result, r.reg[left], r.any(1 - left));
  });
}

}  // namespace onefold::x86
