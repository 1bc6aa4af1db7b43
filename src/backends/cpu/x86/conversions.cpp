#include <cmath>

#include "backends/cpu/x86/arithmetic.h"
#include "backends/cpu/x86/encoding.h"
#include "compiler/tuning.h"

namespace onefold::x86 {
namespace {

/// Added to a whole number, it leaves that in the low bits of the sum.
constexpr double whole_rounder = 0x1.8p52;

/// The least integer that is too large for the dtype.
double end_of(DType dtype) { return std::ldexp(1, 8 * size_of(dtype) - (is_unsigned(dtype) ? 0 : 1)); }
double lowest_of(DType dtype) { return is_unsigned(dtype) ? 0 : -end_of(dtype); }

}  // namespace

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

// From memory the conversion needs no shuffle, and with AVX-512 those take one of Intel's two arithmetic ports.
Lanes Arithmetic::float32_to_float64(const Lanes& x, Width width) {
  if (!m_.is_avx512() || tuning().widens_in_registers || width.groups == 0)
    return spread_halves(&G::vcvtps2pd, x, width);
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

Vreg Arithmetic::integer_64_to_float64(DType from, Vreg x) {
  if (m_.is_avx512()) return m_.unary(is_unsigned(from) ? &G::vcvtuqq2pd : &G::vcvtqq2pd, x);
  // Each half goes into the mantissa of a power of two. Taking the powers away is exact, and the sum rounds once.
  const auto constant = [&](double value) { return number(value, DType::float64); };
  const double bias = 0x1p84 - lowest_of(from);
  const Vreg low = m_.binary(&G::vorps, m_.binary(&G::vandps, x, m_.constant(0xffffffffU, 8)), constant(0x1p52));
  const Vreg high = m_.binary(&G::vxorps, m_.binary(&G::vpsrlvq, x, m_.constant(32, 8)), constant(bias));
  return m_.binary(&G::vaddpd, m_.binary(&G::vsubpd, high, constant(bias + 0x1p52)), low);
}

Vreg Arithmetic::rounded_to_odd(Vreg x, int dropped_bits) {
  const Vreg dropped = m_.constant((Bits{1} << dropped_bits) - 1, 8);
  const Vreg sticky = m_.binary(&G::vpaddq, m_.binary(&G::vandps, x, dropped, true), dropped, true);
  return m_.binary(&G::vandnps, dropped, m_.binary(&G::vorps, x, sticky, true));
}

Vreg Arithmetic::with_53_bits(DType dtype, Vreg x) {
  const Vreg size = apply(Primitive::abs, dtype, x);
  return select(compare(Primitive::lt, DType::uint64, size, m_.constant(Bits{1} << 53, 8)), x, rounded_to_odd(x, 11));
}

// With 14 bits, the value passes through float32 unchanged unless it is too small to matter.
Lanes Arithmetic::wide_to_half(const Lanes& x, DType from, DType to, Width width) {
  const bool is_long = is_integer(from) && size_of(from) == 8;
  const Lanes exact = is_long ? width.each(from, [&](int i) { return with_53_bits(from, x[i]); }) : x;
  const Lanes wide = cast(exact, from, DType::float64, width);
  const Lanes odd = width.each(DType::float64, [&](int i) { return rounded_to_odd(wide[i], 39); });
  return cast(float64_to_float32(odd, width), DType::float32, to, width);
}

Vreg Arithmetic::truncated(Vreg x) {
  return m_.op({x}, first, [this](const Assigned& r) {
    constexpr int toward_zero = 11;
    (m_.*(m_.is_avx512() ? &G::vrndscalepd : &G::vroundpd))(r.result, r.any(0), toward_zero);
  });
}

Vreg Arithmetic::float64_to_integer_64(DType to, Vreg x) {
  constexpr DType from = DType::float64;
  const auto with = [&](Primitive primitive, Vreg a, double b) { return apply(primitive, from, a, number(b, from)); };
  const Vreg low_end = clamp(Primitive::max, from, x, number(lowest_of(to), from));
  Vreg whole = absent;
  if (m_.is_avx512()) {
    whole = m_.unary(is_unsigned(to) ? &G::vcvttpd2uqq : &G::vcvttpd2qq, low_end);
  } else {
    const Vreg value = truncated(low_end);
    const Vreg high = apply(Primitive::floor, from, with(Primitive::mul, value, 0x1p-32));
    const Vreg low = with(Primitive::add, multiply_add(from, high, number(-0x1p32, from), value), whole_rounder);
    whole = apply(Primitive::bit_or, to,
                  apply(Primitive::shl, to, with(Primitive::add, high, whole_rounder), m_.constant(32, 8)),
                  apply(Primitive::bit_and, to, low, m_.constant(0xffffffffU, 8)));
  }
  const Vreg largest = m_.constant(is_unsigned(to) ? ~Bits{0} : sign_bit(to) - 1, 8);
  return select(compare(Primitive::le, from, number(end_of(to), from), x), largest, whole);
}

Lanes Arithmetic::float_to_integer(const Lanes& x, DType from, DType to, Width width) {
  if (from == DType::float32 && (size_of(to) == 8 || to == DType::uint32))
    return float_to_integer(float32_to_float64(x, width), DType::float64, to, width);
  const Lanes whole = width.each(from, [&](int i) {
    const Vreg value = apply(Primitive::bit_and, from, x[i], compare_floats(ordered, from, x[i], x[i]));
    if (size_of(to) == 8) return float64_to_integer_64(to, value);
    if (from == DType::float32 && to == DType::int32) {
      // What does not fit gives the lowest integer, whose complement is the highest.
      const Vreg is_too_large = compare(Primitive::le, from, number(end_of(to), from), value);
      return apply(Primitive::bit_xor, to, m_.unary(&G::vcvttps2dq, value), is_too_large);
    }
    const Vreg low_end = clamp(Primitive::max, from, value, number(lowest_of(to), from));
    const Vreg within = clamp(Primitive::min, from, low_end, number(end_of(to) - 1, from));
    return from == DType::float32 ? m_.unary(&G::vcvttps2dq, within)
                                  : apply(Primitive::add, from, truncated(within), number(whole_rounder, from));
  });
  return cast(whole, from == DType::float32 ? DType::int32 : DType::int64, to, width);
}

Vreg Arithmetic::round_to_upper_half(Vreg x) {
  const auto constant = [&](Bits bits) { return m_.constant(bits, 4); };
  const Vreg quiet = constant(0x400000);
  const Vreg raised = m_.binary(&G::vpaddd, x, constant(0x7fff), true);
  if (!m_.is_avx512()) {
    const Vreg is_odd = m_.binary(&G::vandps, shift(Primitive::shr, x, 16), constant(1), true);
    return select(compare_floats(unordered, DType::float32, x, x), m_.binary(&G::vorps, x, quiet, true),
                  m_.binary(&G::vpaddd, raised, is_odd, true));
  }
  const Vreg rounded = m_.op({raised, x, constant(0x10000)}, third, [this](const Assigned& r) {
    m_.vptestmd(m_.k1, r.reg[1], r.any(2));
    m_.vpmovm2d(m_.scratch(0), m_.k1);
    m_.vpsubd(r.result, r.reg[0], m_.scratch(0));
  });
  return m_.op({rounded, x, quiet}, third, [this](const Assigned& r) {
    m_.vcmpps(m_.k1, r.reg[1], r.reg[1], unordered);
    m_.vmovaps(m_.scratch(0), r.reg[0]);
    m_.vpord(m_.scratch(0) | m_.k1, r.reg[1], r.any(2));
    m_.vmovaps(r.result, m_.scratch(0));
  });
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
  if (is_half(to) && from != DType::float32 && size_of(from) >= 4) return wide_to_half(x, from, to, width);
  if ((is_half(from) && to != DType::float32) || (is_half(to) && from != DType::float32))
    return cast(cast(x, from, DType::float32, width), DType::float32, to, width);
  if (from == DType::bfloat16) return map(to, x, [&](Vreg v) { return shift(Primitive::shl, v, 16); });
  if (to == DType::bfloat16) {
    return map(to, x, [&](Vreg v) { return m_.binary(&G::vpsrlvd, round_to_upper_half(v), m_.constant(16, 4)); });
  }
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
  if (is_floating(from) && is_integer(to)) return float_to_integer(x, from, to, width);
  if (is_floating(from)) return to == DType::float64 ? float32_to_float64(x, width) : float64_to_float32(x, width);
  if (is_short_integer(from)) {
    if (is_unsigned(from) && size_of(to) == 8 && is_integer(to)) return cast(x, DType::uint32, to, width);
    return cast(map(from, x, [&](Vreg v) { return extended(from, v); }), DType::int32, to, width);
  }
  if (from == DType::uint32 && is_floating(to)) {
    const Lanes wide = cast(cast(x, from, DType::int64, width), DType::int64, DType::float64, width);
    return cast(wide, DType::float64, to, width);
  }
  if (size_of(from) == 8) {
    if (!is_floating(to)) return size_of(to) == 8 ? x : cast(narrow(x, width), DType::int32, to, width);
    const Lanes wide = map(
        from, x, [&](Vreg v) { return integer_64_to_float64(from, to == DType::float32 ? with_53_bits(from, v) : v); });
    return cast(wide, DType::float64, to, width);
  }
  if (to == DType::float32) return map(to, x, [&](Vreg v) { return m_.unary(&G::vcvtdq2ps, v); });
  if (to == DType::float64) return spread_halves(&G::vcvtdq2pd, x, width);
  if (size_of(to) == 8) return spread_halves(is_unsigned(from) ? &G::vpmovzxdq : &G::vpmovsxdq, x, width);
  return size_of(to) == 4 ? x : masked(x, (Bits{1} << 8 * size_of(to)) - 1);
}

}  // namespace onefold::x86
