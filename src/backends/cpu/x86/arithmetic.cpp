#include "backends/cpu/x86/arithmetic.h"

#include "backends/cpu/x86/encoding.h"

namespace onefold::x86 {
bool is_native(Primitive primitive, DType operand) {
  if (primitive == Primitive::cast || primitive == Primitive::bitcast || primitive == Primitive::select) return true;
  if (is_floating(operand)) return is_native_floating(primitive, operand);
  return primitive != Primitive::require && primitive != Primitive::div && primitive != Primitive::rem &&
         primitive != Primitive::pow;
}

Vreg Arithmetic::invert(Vreg x) { return m_.binary(&G::vxorps, x, m_.constant(~Bits{0}, 8), true); }

Vreg Arithmetic::apply(Primitive primitive, DType dtype, Vreg a, Vreg b) {
  if (dtype == DType::bool_ && primitive == Primitive::min) primitive = Primitive::bit_and;
  if (dtype == DType::bool_ && primitive == Primitive::max) primitive = Primitive::bit_or;
  if (primitive == Primitive::bit_and) return m_.binary(&G::vandps, a, b, true);
  if (primitive == Primitive::bit_or) return m_.binary(&G::vorps, a, b, true);
  if (primitive == Primitive::bit_xor) return m_.binary(&G::vxorps, a, b, true);
  return is_floating(dtype) ? apply_floating(primitive, dtype, a, b) : apply_integer(primitive, dtype, a, b);
}

Vreg Arithmetic::select(Vreg mask, Vreg then, Vreg otherwise) {
  if (!m_.is_avx512()) {
    return m_.op({mask, then, otherwise}, second,
                 [this](const Assigned& r) { m_.vblendvps(r.result, r.reg[2], r.any(1), r.reg[0]); });
  }
  const auto known = comparisons_.find(mask);
  if (known == comparisons_.end()) return select_bits(mask, then, otherwise);
  // Comparing again costs no more than spreading the mask over lanes would.
  const Comparison comparison = known->second;
  m_.effect({comparison.a, comparison.b},
            [this, comparison](const Assigned& r) { compare_into(m_.k2, comparison, r); });
  return m_.op({otherwise, then}, second, [this, wide = size_of(comparison.dtype) == 8](const Assigned& r) {
    (m_.*(wide ? &G::vblendmpd : &G::vblendmps))(r.result | m_.k2, r.reg[0], r.any(1));
  });
}

Vreg Arithmetic::select_bits(Vreg mask, Vreg then, Vreg otherwise) {
  return m_.op({mask, then, otherwise}, first | third, [this](const Assigned& r) {
    constexpr int first_selects = 0xca;
    m_.vmovaps(m_.scratch(0), r.any(0));
    m_.vpternlogd(m_.scratch(0), r.reg[1], r.any(2), first_selects);
    m_.vmovaps(r.result, m_.scratch(0));
  });
}

void Arithmetic::compare_into(const Xbyak::Opmask& mask, const Comparison& comparison, const Assigned& r) {
  const bool wide = size_of(comparison.dtype) == 8;
  const int predicate = comparison.predicate;
  if (is_unsigned(comparison.dtype))
    return (m_.*(wide ? &G::vpcmpuq : &G::vpcmpud))(mask, r.reg[0], r.any(1), predicate);
  if (!is_floating(comparison.dtype))
    return (m_.*(wide ? &G::vpcmpq : &G::vpcmpd))(mask, r.reg[0], r.any(1), predicate);
  wide ? m_.vcmppd(mask, r.reg[0], r.any(1), predicate) : m_.vcmpps(mask, r.reg[0], r.any(1), predicate);
}

Vreg Arithmetic::lanes_where(const Comparison& comparison) {
  const Vreg lanes = m_.op({comparison.a, comparison.b}, second, [this, comparison](const Assigned& r) {
    compare_into(m_.k1, comparison, r);
    size_of(comparison.dtype) == 8 ? m_.vpmovm2q(r.result, m_.k1) : m_.vpmovm2d(r.result, m_.k1);
  });
  comparisons_.emplace(lanes, comparison);
  return lanes;
}

Vreg Arithmetic::compare_floats(int predicate, DType dtype, Vreg a, Vreg b) {
  if (m_.is_avx512()) return lanes_where({predicate, dtype, a, b});
  return m_.op({a, b}, second, [this, predicate, wide = dtype == DType::float64](const Assigned& r) {
    wide ? m_.vcmppd(r.result, r.reg[0], r.any(1), predicate) : m_.vcmpps(r.result, r.reg[0], r.any(1), predicate);
  });
}

Vreg Arithmetic::compare(Primitive primitive, DType dtype, Vreg a, Vreg b) {
  const int predicate = primitive == Primitive::eq ? equal : primitive == Primitive::lt ? less : less_or_equal;
  if (is_floating(dtype)) return compare_floats(predicate, dtype, a, b);
  if (dtype == DType::bool_) std::swap(a, b);  // true is -1
  const bool wide = size_of(dtype) == 8;
  // Flipping the sign bits turns one order into the other. Narrow lanes are in unsigned order whatever compares them.
  const bool is_narrow_signed = is_short_integer(dtype) && !is_unsigned(dtype);
  if (predicate != equal && (is_narrow_signed || (is_unsigned(dtype) && size_of(dtype) >= 4 && !m_.is_avx512()))) {
    for (Vreg* x : {&a, &b}) *x = apply(Primitive::bit_xor, dtype, *x, m_.constant(sign_bit(dtype), lane_size(dtype)));
  }
  if (m_.is_avx512()) return lanes_where({predicate, dtype, a, b});
  if (primitive == Primitive::lt) std::swap(a, b);
  const Vreg mask = m_.op({a, b}, second, [this, predicate, wide](const Assigned& r) {
    if (predicate == equal)
      return wide ? m_.vpcmpeqq(r.result, r.reg[0], r.any(1)) : m_.vpcmpeqd(r.result, r.reg[0], r.any(1));
    wide ? m_.vpcmpgtq(r.result, r.reg[0], r.any(1)) : m_.vpcmpgtd(r.result, r.reg[0], r.any(1));
  });
  return primitive == Primitive::le ? invert(mask) : mask;
}

Vreg Arithmetic::is_nonzero(DType dtype, Vreg x) {
  const Vreg zero = m_.constant(0, 8);
  return is_floating(dtype) ? compare_floats(not_equal, dtype, x, zero)
                            : invert(compare(Primitive::eq, dtype, x, zero));
}

Vreg Arithmetic::across_lanes(Primitive primitive, DType dtype, Vreg x) {
  constexpr int swap_pairs = 0x4e;
  constexpr int swap_neighbours = 0xb1;
  for (int distance = m_.vector_bytes() / 2; distance >= lane_size(dtype); distance /= 2) {
    const Vreg swapped = m_.op({x}, 0, [this, distance](const Assigned& r) {
      if (distance <= 8) return m_.vpshufd(r.result, r.reg[0], distance == 8 ? swap_pairs : swap_neighbours);
      if (!m_.is_avx512()) return m_.vperm2f128(r.result, r.reg[0], r.reg[0], 1);
      m_.vshuff64x2(r.result, r.reg[0], r.reg[0], distance == 32 ? swap_pairs : swap_neighbours);
    });
    x = apply(primitive, dtype, x, swapped);
  }
  return x;
}

Lanes Arithmetic::compute(Primitive primitive, DType operand, DType result, std::span<const Lanes> operands,
                          Width width) {
  const Lanes& a = operands[0];
  const Lanes& last = operands.back();
  if (primitive == Primitive::bitcast) return {a.registers};
  if (primitive == Primitive::cast) return cast(a, operand, result, width);
  if (primitive == Primitive::select) {
    const Lanes mask = mask_for(result, a, width);
    return width.each(result, [&](int i) { return select(mask[i], operands[1][i], last[i]); });
  }
  if (is_comparison(primitive)) {
    const Lanes mask = width.each(operand, [&](int i) { return compare(primitive, operand, a[i], last[i]); });
    return size_of(operand) == 8 ? Lanes{narrow(mask, width).registers, mask.registers} : mask;
  }
  if (!a.wide_mask.empty() && !last.wide_mask.empty()) {
    const Lanes left{a.wide_mask};
    const Lanes right{last.wide_mask};
    const Lanes mask = width.each(DType::int64, [&](int i) { return apply(primitive, result, left[i], right[i]); });
    return {narrow(mask, width).registers, mask.registers};
  }
  return width.each(result, [&](int i) {
    return primitive == Primitive::fma ? multiply_add(result, a[i], operands[1][i], last[i])
                                       : apply(primitive, result, a[i], last[i]);
  });
}

}  // namespace onefold::x86
