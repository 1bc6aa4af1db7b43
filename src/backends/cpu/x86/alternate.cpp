// Loads and stores of every second element, as the parts of complex numbers lie.

#include "backends/cpu/x86/memory.h"

namespace onefold::x86 {

using Xbyak::RegExp;
using Xbyak::util::ptr;
using Xbyak::util::rcx;
using Xbyak::util::rdx;
using Xbyak::util::rsp;
using Xbyak::util::T_z;

// A register's elements span two vectors. The second is taken one element early, so that it ends with the last of them.
// The first half are then at the even places of one vector, and the second half at the odd places of the other.

void Memory::mask_alternate(int size, int index, bool is_tail) {
  if (!is_tail) {
    m_.mov(rdx.cvt32(), size == 4 ? 0x5555 : 0x3333);
    m_.kmovw(m_.k1, rdx.cvt32());
    return m_.knotw(m_.k2, m_.k1);
  }
  m_.mov(rdx, size == 4 ? 0x5555555555555555 : 0x3333333333333333);
  m_.imul(rcx, m_.qword[rsp + tail_count_], size / 2);
  m_.bzhi(rdx, rdx, rcx);
  m_.shr(rdx, 32 * index);
  m_.kmovw(m_.k1, rdx.cvt32());
  m_.shr(rdx, 16);
  m_.shl(rdx.cvt32(), size / 4);  // the second vector starts one element early
  m_.kmovw(m_.k2, rdx.cvt32());
}

Lanes Memory::load_alternate(const Locator& where, DType dtype, Extent extent) {
  const int size = size_of(dtype);
  const int half = m_.lanes() / 2;
  const Vreg places = m_.table([&, per_element = size / 4](int lane) {
    const int even = 2 * (lane % half) - lane % per_element;
    return lane < half ? even : m_.lanes() + even + per_element;
  });
  return extent.width.each(dtype, [&](int i) {
    return m_.op({places}, 0, [this, where, size, i, is_tail = extent.is_tail](const Assigned& r) {
      if (is_tail) mask_alternate(size, i, true);
      const RegExp first = where() + 2 * i * m_.vector_bytes();
      const Xbyak::Address second = ptr[first + (m_.vector_bytes() - size)];
      const Vector both = m_.scratch(0);
      m_.vmovups(is_tail ? both | m_.k1 | T_z : both, ptr[first]);
      if (m_.is_avx512()) {
        if (is_tail) m_.vmovups(m_.scratch(1) | m_.k2 | T_z, second);
        is_tail ? m_.vpermt2ps(both, r.reg[0], m_.scratch(1)) : m_.vpermt2ps(both, r.reg[0], second);
        m_.vmovaps(r.result, both);
      } else {
        m_.vblendps(both, both, second, size == 4 ? 0xaa : 0xcc);
        m_.vpermps(r.result, r.reg[0], both);
      }
    });
  });
}

void Memory::store_alternate(const Locator& where, const Lanes& value, DType dtype, Extent extent) {
  const int size = size_of(dtype);
  const Vreg sources = m_.table([&, per_element = size / 4](int lane) {
    const int place = lane / per_element;
    return place % 2 * m_.lanes() / 2 + place / 2 * per_element + lane % per_element;
  });
  for (int i = 0; i < extent.width.registers(dtype); ++i) {
    m_.effect({value[i], sources}, [this, where, size, i, is_tail = extent.is_tail](const Assigned& r) {
      mask_alternate(size, i, is_tail);
      const RegExp first = where() + 2 * i * m_.vector_bytes();
      m_.vpermps(m_.scratch(0), r.reg[1], r.reg[0]);
      m_.vmovups(ptr[first] | m_.k1, m_.scratch(0));
      m_.vmovups(ptr[first + (m_.vector_bytes() - size)] | m_.k2, m_.scratch(0));
    });
  }
}

Vreg Memory::permuted(Vreg low, Vreg high, const std::function<int(int)>& source) {
  return m_.op({m_.table(source), low, high}, first | third, [this](const Assigned& r) {
    m_.vmovaps(m_.scratch(0), r.any(0));
    m_.vpermi2ps(m_.scratch(0), r.reg[1], r.any(2));
    m_.vmovaps(r.result, m_.scratch(0));
  });
}

std::array<Lanes, 2> Memory::load_pairs(const Locator& where, bool from_second, DType dtype, Width width) {
  const int size = size_of(dtype);
  const int words = size / 4;
  const auto vector = [&](int index) {
    return m_.op({}, 0,
                 [this, where, offset = index * m_.vector_bytes() - (from_second ? size : 0)](const Assigned& r) {
                   m_.vmovups(r.result, ptr[where() + offset]);
                 });
  };
  const auto part_of = [&](Vreg low, Vreg high, int part) {
    if (m_.is_avx512())
      return permuted(low, high, [&](int word) { return (word / words * 2 + part) * words + word % words; });
    return m_.op({low, high}, 0, [this, part, size](const Assigned& r) {
      const int of_floats = part == 0 ? 0x88 : 0xdd;
      const int of_doubles = part == 0 ? 0x44 : 0xee;
      m_.vshufps(r.result, r.reg[0], r.reg[1], size == 4 ? of_floats : of_doubles);
      m_.vpermpd(r.result, r.result, 0xd8);
    });
  };
  std::array<Lanes, 2> parts;
  for (int i = 0; i < width.registers(dtype); ++i) {
    const Vreg low = vector(2 * i);
    const Vreg high = vector(2 * i + 1);
    for (const int part : {0, 1}) parts[part].registers.push_back(part_of(low, high, part));
  }
  return parts;
}

void Memory::store_pairs(const Locator& where, const Lanes& firsts, const Lanes& seconds, DType dtype, Width width) {
  const int words = size_of(dtype) / 4;
  for (int i = 0; i < width.registers(dtype); ++i) {
    std::array<Vreg, 2> halves{};
    if (m_.is_avx512()) {
      for (int half = 0; half < 2; ++half) {
        halves[half] = permuted(firsts[i], seconds[i], [&](int word) {
          const int element = word / words;
          return element % 2 * m_.lanes() + half * m_.lanes() / 2 + element / 2 * words + word % words;
        });
      }
    } else {
      const Vreg lower = m_.binary(words == 1 ? &Machine::vunpcklps : &Machine::vunpcklpd, firsts[i], seconds[i]);
      const Vreg upper = m_.binary(words == 1 ? &Machine::vunpckhps : &Machine::vunpckhpd, firsts[i], seconds[i]);
      for (int half = 0; half < 2; ++half) {
        halves[half] = m_.op({lower, upper}, second, [this, half](const Assigned& r) {
          m_.vperm2f128(r.result, r.reg[0], r.any(1), half == 0 ? 0x20 : 0x31);
        });
      }
    }
    for (int half = 0; half < 2; ++half) store_register(where, halves[half], 4, 2 * i + half, false, false);
  }
}

}  // namespace onefold::x86
