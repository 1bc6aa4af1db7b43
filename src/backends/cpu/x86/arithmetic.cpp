#include "backends/cpu/x86/arithmetic.h"

#include "backends/cpu/x86/encoding.h"

namespace onefold::x86 {
namespace {

bool is_register_type(DType dtype) { return dtype == DType::bool_ || (size_of(dtype) >= 4 && !is_unsigned(dtype)); }
bool is_short_integer(DType dtype) { return is_integer(dtype) && size_of(dtype) < 4; }

bool is_native_cast(DType from, DType to) {
  if (is_half(to)) return from == DType::float32 || from == DType::bool_;
  if (is_half(from)) return is_floating(to);
  if (from == DType::bool_ || to == DType::bool_) return true;
  if (is_integer(to)) return is_integer(from);
  // From int64 there is no way to float32 through float64, which would round twice.
  return is_floating(from) || is_short_integer(from) || from == DType::int32 ||
         (from == DType::int64 && to == DType::float64);
}

}  // namespace

bool is_native(Primitive primitive, DType operand, DType result) {
  if (primitive == Primitive::cast) return is_native_cast(operand, result);
  if (primitive == Primitive::bitcast || primitive == Primitive::select) return true;
  if (is_floating(operand)) return is_native_floating(primitive, operand);
  if (primitive == Primitive::require || primitive == Primitive::rem || is_transcendental(primitive)) return false;
  if (primitive == Primitive::div) return false;
  if (primitive == Primitive::shr) return operand == DType::int32 || operand == DType::int64;
  return is_register_type(operand);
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

template <class Mnemonic>
Lanes Arithmetic::spread_halves(Mnemonic mnemonic, const Lanes& x, Width width) {
  return width.each(DType::int64, [&](int i) {
    return m_.op({x[i / 2]}, 0, [this, mnemonic, is_upper = i % 2 == 1](const Assigned& r) {
      const Xbyak::Xmm source = m_.half(is_upper ? m_.scratch(0) : r.reg[0]);
      if (is_upper && m_.is_avx512()) m_.vextractf64x4(source, Zmm(r.reg[0].getIdx()), 1);
      if (is_upper && !m_.is_avx512()) m_.vextractf128(source, r.reg[0], 1);
      (m_.*mnemonic)(r.result, source);
    });
  });
}

Lanes Arithmetic::widen(const Lanes& x, Width width) { return spread_halves(&G::vpmovsxdq, x, width); }

Lanes Arithmetic::mask_for(DType dtype, const Lanes& bools, Width width) {
  if (size_of(dtype) < 8) return bools;
  return bools.wide_mask.empty() ? widen(bools, width) : Lanes{bools.wide_mask};
}

Lanes Arithmetic::narrow(const Lanes& x, Width width) {
  return width.each(DType::int32, [&](int i) {
    if (m_.is_avx512()) {
      return m_.op({m_.ramp(2, 4), x[2 * i], x[2 * i + 1]}, first | third, [this](const Assigned& r) {
        m_.vmovaps(m_.scratch(0), r.any(0));
        m_.vpermi2d(m_.scratch(0), r.reg[1], r.any(2));
        m_.vmovaps(r.result, m_.scratch(0));
      });
    }
    return m_.op({x[2 * i], x[2 * i + 1]}, second, [this](const Assigned& r) {
      m_.vshufps(r.result, r.reg[0], r.any(1), 0x88);
      m_.vpermpd(r.result, r.result, 0xd8);
    });
  });
}

// From memory the conversion needs no shuffle, and with AVX-512 those take one of the two arithmetic ports.
Lanes Arithmetic::float32_to_float64(const Lanes& x, Width width) {
  if (!m_.is_avx512() || width.groups == 0) return spread_halves(&G::vcvtps2pd, x, width);
  if (halves_ == absent) halves_ = m_.reserve_frame(m_.vector_bytes());
  return width.each(DType::float64, [&](int i) {
    if (i % 2 == 0)
      m_.effect({x[i / 2]}, [this](const Assigned& r) { m_.vmovaps(m_.ptr[m_.rsp + halves_], r.reg[0]); });
    return m_.op({}, 0, [this, offset = halves_ + i % 2 * m_.vector_bytes() / 2](const Assigned& r) {
      m_.vcvtps2pd(r.result, m_.ptr[m_.rsp + offset]);
    });
  });
}

Lanes Arithmetic::float64_to_float32(const Lanes& x, Width width) {
  return width.each(DType::float32, [&](int i) {
    return m_.op({x[2 * i], x[2 * i + 1]}, 0, [this](const Assigned& r) {
      const Xbyak::Xmm upper = m_.half(m_.scratch(0));
      m_.vcvtpd2ps(upper, r.reg[1]);
      m_.vcvtpd2ps(m_.half(r.result), r.reg[0]);
      if (!m_.is_avx512()) return m_.vinsertf128(r.result, r.result, upper, 1);
      m_.vinsertf64x4(Zmm(r.result.getIdx()), Zmm(r.result.getIdx()), upper, 1);
    });
  });
}

Vreg Arithmetic::int64_to_float64(Vreg x) {
  if (m_.is_avx512()) return m_.unary(&G::vcvtqq2pd, x);
  // Each half goes into the mantissa of a power of two. Taking the powers away is exact, and the sum rounds once.
  const auto constant = [&](double value) { return m_.constant(bits_of(value, DType::float64), 8); };
  const Vreg low = m_.binary(&G::vorps, m_.binary(&G::vandps, x, m_.constant(0xffffffffU, 8)), constant(0x1p52));
  const Vreg high = m_.binary(&G::vxorps, m_.binary(&G::vpsrlvq, x, m_.constant(32, 8)), constant(0x1p84 + 0x1p63));
  return m_.binary(&G::vaddpd, m_.binary(&G::vsubpd, high, constant(0x1p84 + 0x1p63 + 0x1p52)), low);
}

Vreg Arithmetic::round_to_bfloat16(Vreg x) {
  const auto constant = [&](Bits bits) { return m_.constant(bits, 4); };
  const Vreg is_odd = m_.binary(&G::vandps, m_.binary(&G::vpsrlvd, x, constant(16)), constant(1));
  const Vreg rounded = m_.binary(&G::vpaddd, m_.binary(&G::vpaddd, x, constant(0x7fff)), is_odd);
  const Vreg quiet = m_.binary(&G::vorps, x, constant(0x400000));
  return m_.binary(&G::vpsrlvd, select(compare_floats(unordered, DType::float32, x, x), quiet, rounded), constant(16));
}

Lanes Arithmetic::cast(const Lanes& x, DType from, DType to, Width width) {
  const auto map = [&](DType dtype, const Lanes& lanes, const auto& function) {
    return width.each(dtype, [&](int i) { return function(lanes[i]); });
  };
  const auto masked = [&](const Lanes& lanes, Bits bits) {
    return map(to, lanes, [&](Vreg v) { return m_.binary(&G::vandps, v, m_.constant(bits, lane_size(to))); });
  };
  if (from == to) return x;
  if (from == DType::bool_) return masked(size_of(to) == 8 ? widen(x, width) : x, bits_of(1, to));
  if (is_half(from) && to == DType::float64)
    return cast(cast(x, from, DType::float32, width), DType::float32, to, width);
  if (from == DType::bfloat16) return map(to, x, [&](Vreg v) { return shift(Primitive::shl, v, 16); });
  if (to == DType::bfloat16) return map(to, x, [&](Vreg v) { return round_to_bfloat16(v); });
  if (from == DType::float16 || to == DType::float16) {
    return map(to, x, [&](Vreg v) {
      return m_.op({v}, 0, [this, to](const Assigned& r) {
        const Xbyak::Xmm packed = m_.half(m_.scratch(0));
        to == DType::float16 ? m_.vcvtps2ph(packed, r.reg[0], 0) : m_.pack_16(packed, r.reg[0]);
        to == DType::float16 ? m_.vpmovzxwd(r.result, packed) : m_.vcvtph2ps(r.result, packed);
      });
    });
  }
  if (to == DType::bool_) {
    const Lanes mask = map(from, x, [&](Vreg v) { return is_nonzero(from, v); });
    return size_of(from) == 8 ? narrow(mask, width) : mask;
  }
  if (is_floating(from)) return to == DType::float64 ? float32_to_float64(x, width) : float64_to_float32(x, width);
  if (is_short_integer(from)) {
    const int spare = 32 - 8 * size_of(from);
    const auto extend = [&](Vreg v) { return shift(Primitive::shr, shift(Primitive::shl, v, spare), spare); };
    return cast(is_unsigned(from) ? x : map(from, x, extend), DType::int32, to, width);
  }
  if (size_of(from) == 8) {
    if (to == DType::float64) return map(to, x, [&](Vreg v) { return int64_to_float64(v); });
    return size_of(to) == 8 ? x : cast(narrow(x, width), DType::int32, to, width);
  }
  if (to == DType::float32) return map(to, x, [&](Vreg v) { return m_.unary(&G::vcvtdq2ps, v); });
  if (to == DType::float64) return spread_halves(&G::vcvtdq2pd, x, width);
  if (size_of(to) == 8) return spread_halves(is_unsigned(from) ? &G::vpmovzxdq : &G::vpmovsxdq, x, width);
  return size_of(to) == 4 ? x : masked(x, (Bits{1} << 8 * size_of(to)) - 1);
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
