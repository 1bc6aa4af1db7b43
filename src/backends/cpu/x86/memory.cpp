#include "backends/cpu/x86/memory.h"

#include <cstddef>

namespace onefold::x86 {
namespace {

using Xbyak::RegExp;
using Xbyak::Xmm;
using Xbyak::util::ptr;
using Xbyak::util::rax;
using Xbyak::util::rcx;
using Xbyak::util::rdx;
using Xbyak::util::rsp;
using Xbyak::util::T_z;

// The staging areas, in the frame. The first three hold a call's operands.
constexpr int for_shifts = 0;
constexpr int for_elements = 3;
constexpr int staging_areas = 4;

constexpr int line = 64;

/// Bytes of memory that one register holds.
int register_span(const Machine& machine, int size) { return machine.vector_bytes() * std::min(size, 4) / 4; }

}  // namespace

Memory::Memory(Machine& machine, Arithmetic& arithmetic)
    : m_(machine),
      arithmetic_(arithmetic),
      staging_bytes_(2 * most_groups * machine.vector_bytes()),
      staging_(machine.reserve_frame(staging_areas * staging_bytes_)),
      tail_count_(machine.reserve_frame(8)) {}

Locator Memory::staging(int which) const {
  return [offset = staging_ + which * staging_bytes_] { return rsp + offset; };
}

void Memory::prepare_tail(const Xbyak::Reg64& count) {
  m_.mov(ptr[rsp + tail_count_], count);
  const Vreg counts = broadcast([this, count] { m_.mov(rax, count); }, 4);
  const Lanes mask{{arithmetic_.compare(Primitive::lt, DType::int32, m_.ramp(1, 4), counts)}};
  const Lanes wide = arithmetic_.widen(mask, {1});
  narrow_mask_ = {{m_.keep(mask[0])}};
  wide_mask_ = {{m_.keep(wide[0]), m_.keep(wide[1])}};
}

Lanes Memory::tail_mask(DType dtype) { return size_of(dtype) == 8 ? wide_mask_ : narrow_mask_; }

void Memory::load_element(const Xbyak::Reg64& to, const RegExp& address, int size) {
  if (size >= 4) return m_.mov(to.changeBit(8 * size), ptr[address]);
  m_.movzx(to.cvt32(), size == 1 ? m_.byte[address] : m_.word[address]);
}

void Memory::store_element(const RegExp& address, const Xbyak::Reg64& from, int size) {
  m_.mov(ptr[address], from.changeBit(8 * size));
}

Vreg Memory::broadcast(const std::function<void()>& fill, int size) {
  return m_.op({}, 0, [this, fill, size](const Assigned& r) {
    const Xmm low(m_.scratch(0).getIdx());
    fill();
    m_.vmovq(low, rax);
    size == 8 ? m_.vpbroadcastq(r.result, low) : m_.vpbroadcastd(r.result, low);
  });
}

Vreg Memory::load_register(const Locator& where, int size, int index, bool is_tail) {
  const auto emit = [this, where, size, is_tail, offset = index * register_span(m_, size)](const Assigned& r) {
    const Xbyak::Address source = ptr[where() + offset];
    if (is_tail && !m_.is_avx512()) return m_.vmaskmovps(r.result, r.reg[0], source);
    if (is_tail) m_.vpmovd2m(m_.k1, r.reg[0]);
    const Vector target = is_tail ? r.result | m_.k1 | T_z : r.result;
    if (size >= 4) return m_.vmovups(target, source);
    size == 2 ? m_.vpmovzxwd(target, source) : m_.vpmovzxbd(target, source);
  };
  return is_tail ? m_.op({(size == 8 ? wide_mask_ : narrow_mask_)[index]}, 0, emit) : m_.op({}, 0, emit);
}

Lanes Memory::load(const Locator& where, DType dtype, Extent extent) {
  const int size = size_of(dtype);
  if (extent.is_tail && size < 4 && !m_.is_avx512()) {
    copy_to_staging(where, std::nullopt, false, size, extent);
    return load(staging(for_elements), dtype, {extent.width});
  }
  return extent.width.each(dtype, [&](int i) {
    Vreg value = absent;
    if (extent.width.groups > 0) {
      value = load_register(where, size, i, extent.is_tail);
    } else if (size < 4) {
      value = broadcast([this, where, size] { load_element(rax, where(), size); }, 4);
    } else {
      value = m_.op({}, 0, [this, where, size](const Assigned& r) {
        size == 8 ? m_.vbroadcastsd(r.result, ptr[where()]) : m_.vbroadcastss(r.result, ptr[where()]);
      });
    }
    return dtype == DType::bool_ ? arithmetic_.compare(Primitive::lt, DType::int32, m_.constant(0, 4), value) : value;
  });
}

void Memory::prefetch(const Locator& where, const Xbyak::Address& distance, int step, Width width,
                      jit::Prefetch::Kind kind) {
  m_.effect({}, [=, this, bytes = width.groups * m_.lanes() * step](const Assigned& /*r*/) {
    m_.lea(rdx, ptr[where()]);
    m_.add(rdx, distance);
    for (int offset = 0; offset < bytes; offset += line) {
      if (kind == jit::Prefetch::Kind::to_read) m_.prefetcht0(ptr[rdx + offset]);
      if (kind == jit::Prefetch::Kind::to_write) m_.prefetchw(ptr[rdx + offset]);
      if (kind == jit::Prefetch::Kind::next_row) m_.prefetcht1(ptr[rdx + offset]);
    }
  });
}

Lanes Memory::load_widened(const Locator& where, DType dtype, Width width) {
  return width.each(dtype, [&](int i) {
    return m_.op({}, 0, [this, where, dtype, i](const Assigned& r) {
      const Xbyak::Address source = ptr[where() + i * m_.vector_bytes() / 2];
      dtype == DType::float64 ? m_.vcvtps2pd(r.result, source) : m_.vcvtph2ps(r.result, source);
    });
  });
}

void Memory::store_narrowed(const Locator& where, const Lanes& value, DType dtype, Width width, bool streaming) {
  if (dtype == DType::float16) {
    for (int i = 0; i < width.groups; ++i) {
      m_.effect({value[i]}, [=, this](const Assigned& r) {
        const Xmm halves = m_.half(m_.scratch(0));
        const Xbyak::Address target = ptr[where() + i * m_.vector_bytes() / 2];
        m_.vcvtps2ph(halves, r.reg[0], 0);
        streaming ? m_.vmovntps(target, halves) : m_.vmovups(target, halves);
      });
    }
    return;
  }
  const Lanes rounded = width.each(dtype, [&](int i) { return arithmetic_.round_to_upper_half(value[i]); });
  if (!m_.is_avx512()) {
    const auto upper = [&](int i) { return m_.binary(&Machine::vpsrlvd, rounded[i], m_.constant(16, 4)); };
    return store_packed(where, width.each(dtype, upper), dtype, width, streaming);
  }
  const Vreg odd_halves = m_.table([](int word) { return (4 * word + 3) << 16 | (4 * word + 1); });
  for (int i = 0; i < width.groups; i += 2) {
    const Vreg both = m_.op({odd_halves, rounded[i], rounded[i + 1]}, first | third, [this](const Assigned& r) {
      m_.vmovaps(m_.scratch(0), r.any(0));
      m_.vpermi2w(m_.scratch(0), r.reg[1], r.any(2));
      m_.vmovaps(r.result, m_.scratch(0));
    });
    store_register(where, both, 4, i / 2, false, streaming);
  }
}

void Memory::store_register(const Locator& where, Vreg value, int size, int index, bool is_tail, bool streaming) {
  const auto emit = [=, this, offset = index * register_span(m_, size)](const Assigned& r) {
    const Xbyak::Address whole = ptr[where() + offset];
    if (is_tail && !m_.is_avx512()) return m_.vmaskmovps(whole, r.reg[1], r.reg[0]);
    if (is_tail) m_.vpmovd2m(m_.k1, r.reg[1]);
    const Xbyak::Address target = is_tail ? whole | m_.k1 : whole;
    if (size >= 4) return streaming && !is_tail ? m_.vmovntps(target, r.reg[0]) : m_.vmovups(target, r.reg[0]);
    const bool streams_halves = size == 2 && streaming && !is_tail;
    if (m_.is_avx512() && !streams_halves)
      return size == 2 ? m_.vpmovdw(target, r.reg[0]) : m_.vpmovdb(target, r.reg[0]);
    const Xmm packed = m_.half(m_.scratch(0));
    m_.pack_16(packed, r.reg[0]);
    if (size == 2) return streaming ? m_.vmovntps(target, packed) : m_.vmovups(target, packed);
    m_.vpackuswb(packed, packed, packed);
    m_.vmovq(target, packed);
  };
  is_tail ? m_.effect({value, (size == 8 ? wide_mask_ : narrow_mask_)[index]}, emit) : m_.effect({value}, emit);
}

void Memory::store_packed(const Locator& where, const Lanes& value, DType dtype, Width width, bool streaming) {
  const bool is_mask = dtype == DType::bool_;
  const int per_vector = 4 / size_of(dtype);
  const int parts = m_.vector_bytes() / 16;
  // Packing works within each 16 bytes of a register, and leaves there a run of elements from each operand.
  const Vreg order = m_.table([&, run = 4 / per_vector](int word) {
    const int operand = word / run / parts;
    return word / run % parts * 4 + operand * run + word % run;
  });
  for (int i = 0; i < width.groups; i += per_vector) {
    const auto pair = [&](int k) {
      return m_.binary(is_mask ? &Machine::vpackssdw : &Machine::vpackusdw, value[k], value[k + 1]);
    };
    Vreg packed = pair(i);
    if (per_vector == 4) packed = m_.binary(is_mask ? &Machine::vpacksswb : &Machine::vpackuswb, packed, pair(i + 2));
    if (is_mask) packed = arithmetic_.apply(Primitive::bit_and, DType::int32, packed, m_.constant(0x01010101, 4));
    store_register(where, m_.binary(&Machine::vpermd, order, packed), 4, i / per_vector, false, streaming);
  }
}

void Memory::store(const Locator& where, const Lanes& value, DType dtype, Extent extent, bool streaming) {
  const int size = size_of(dtype);
  if (extent.is_tail && size < 4 && !m_.is_avx512()) {
    store(staging(for_elements), value, dtype, {extent.width});
    return copy_from_staging(where, std::nullopt, size, extent);
  }
  if (size < 4 && extent.width.fills_vectors_of(dtype))
    return store_packed(where, value, dtype, extent.width, streaming);
  for (int i = 0; i < extent.width.registers(dtype); ++i) {
    const Vreg bits =
        dtype == DType::bool_ ? arithmetic_.apply(Primitive::bit_and, dtype, value[i], m_.constant(1, 4)) : value[i];
    if (extent.width.groups > 0) {
      store_register(where, bits, size, i, extent.is_tail, streaming);
      continue;
    }
    m_.effect({bits}, [this, where, size](const Assigned& r) {
      const Xmm low(r.reg[0].getIdx());
      if (size >= 4) return size == 8 ? m_.vmovsd(ptr[where()], low) : m_.vmovss(ptr[where()], low);
      m_.vmovq(rdx, low);
      store_element(where(), rdx, size);
    });
  }
}

void Memory::for_each_element(const Locator& where, const std::optional<Xbyak::Address>& stride, int step,
                              Extent extent, const std::function<void(const std::function<RegExp(int, int)>&)>& body) {
  m_.effect({}, [=, this](const Assigned& /*r*/) {
    const auto advance = [&] { stride ? m_.add(rax, *stride) : m_.add(rax, step); };
    m_.lea(rax, ptr[where()]);
    if (!extent.is_tail) {
      for (int i = 0; i < extent.width.groups * m_.lanes(); ++i, advance()) {
        body([&](int which, int bytes) { return staging(which)() + i * bytes; });
      }
      return;
    }
    Xbyak::Label next;
    m_.xor_(rcx, rcx);
    m_.L(next);
    body([&](int which, int bytes) { return staging(which)() + rcx * bytes; });
    advance();
    m_.inc(rcx);
    m_.cmp(rcx, ptr[rsp + tail_count_]);
    m_.jb(next);
  });
}

void Memory::copy_to_staging(const Locator& where, const std::optional<Xbyak::Address>& stride, bool shifted, int size,
                             Extent extent) {
  for_each_element(where, stride, shifted ? 0 : size, extent, [this, shifted, size](const auto& staged) {
    if (shifted) m_.mov(rdx, ptr[staged(for_shifts, 8)]);
    load_element(rdx, shifted ? rax + rdx * size : RegExp(rax), size);
    store_element(staged(for_elements, size), rdx, size);
  });
}

void Memory::copy_from_staging(const Locator& where, const std::optional<Xbyak::Address>& stride, int size,
                               Extent extent) {
  for_each_element(where, stride, size, extent, [this, size](const auto& staged) {
    load_element(rdx, staged(for_elements, size), size);
    store_element(rax, rdx, size);
  });
}

// A vector load of elements that were just staged one by one would wait for them all to reach the cache.
Vreg Memory::assemble_register(const Locator& where, const std::optional<Xbyak::Address>& stride, bool shifted,
                               int size, int index) {
  return m_.op({}, 0, [=, this](const Assigned& r) {
    const Xmm part(m_.scratch(0).getIdx());
    int element = index * m_.vector_bytes() / size;
    m_.lea(rax, ptr[where()]);
    if (stride && element > 0) {
      m_.imul(rdx, *stride, element);
      m_.add(rax, rdx);
    }
    for (int parts = 0; parts < m_.vector_bytes() / 16; ++parts) {
      for (int lane = 0; lane < 16 / size; ++lane, ++element) {
        if (shifted) m_.mov(rdx, ptr[staging(for_shifts)() + 8 * element]);
        const Xbyak::Address source = ptr[shifted ? rax + rdx * size : RegExp(rax)];
        if (size == 8) lane == 0 ? m_.vmovsd(part, source) : m_.vmovhps(part, part, source);
        if (size == 4) lane == 0 ? m_.vmovss(part, source) : m_.vinsertps(part, part, source, lane << 4);
        if (stride) m_.add(rax, *stride);
      }
      if (parts == 0) {
        m_.vmovaps(r.result, m_.scratch(0));
      } else {
        m_.is_avx512() ? m_.vinsertf32x4(r.result, r.result, part, parts) : m_.vinsertf128(r.result, r.result, part, 1);
      }
    }
  });
}

Lanes Memory::load_strided(const Locator& where, const std::optional<Xbyak::Address>& stride, const Lanes* shifts,
                           DType dtype, Extent extent) {
  if (shifts != nullptr) store(staging(for_shifts), *shifts, DType::int64, {extent.width});
  if (size_of(dtype) >= 4 && !extent.is_tail) {
    return extent.width.each(
        dtype, [&](int i) { return assemble_register(where, stride, shifts != nullptr, size_of(dtype), i); });
  }
  copy_to_staging(where, stride, shifts != nullptr, size_of(dtype), extent);
  return load(staging(for_elements), dtype, {extent.width});
}

void Memory::store_strided(const Locator& where, const Xbyak::Address& stride, const Lanes& value, DType dtype,
                           Extent extent) {
  store(staging(for_elements), value, dtype, {extent.width});
  copy_from_staging(where, stride, size_of(dtype), extent);
}

Lanes Memory::iota(const Locator& where, const Xbyak::Address& stride, Stride kind, DType dtype, Extent extent) {
  const int size = size_of(dtype);
  if (kind == Stride::other) {
    for_each_element(where, stride, size, extent,
                     [this, size](const auto& staged) { store_element(staged(for_elements, size), rax, size); });
    return load(staging(for_elements), dtype, {extent.width});
  }
  const Vreg start = broadcast([this, where] { m_.lea(rax, ptr[where()]); }, size);
  if (kind == Stride::zero) return {{start}};
  const Vreg first = arithmetic_.apply(Primitive::add, dtype, start, m_.ramp(1, size));
  return extent.width.each(dtype, [&](int i) {
    return i == 0 ? first
                  : arithmetic_.apply(Primitive::add, dtype, first, m_.constant(i * m_.vector_bytes() / size, size));
  });
}

void Memory::stage_operands(std::span<const Lanes> operands, std::span<const DType> dtypes, Width width) {
  for (int k = 0; k < std::ssize(operands); ++k) store(staging(k), operands[k], dtypes[k], {width});
}

void Memory::prepare_call(TileFunction function, Extent extent) {
  m_.lea(rcx, ptr[staging(2)()]);
  m_.lea(m_.rdi, ptr[staging(for_elements)()]);
  m_.lea(m_.rsi, ptr[staging(0)()]);
  m_.lea(rdx, ptr[staging(1)()]);
  extent.is_tail ? m_.mov(m_.r8, ptr[rsp + tail_count_]) : m_.mov(m_.r8, std::max(1, extent.width.groups * m_.lanes()));
  m_.mov(rax, reinterpret_cast<std::uintptr_t>(function));
}

Lanes Memory::call(TileFunction function, std::span<const Lanes> operands, std::span<const DType> dtypes, DType result,
                   Extent extent) {
  stage_operands(operands, dtypes, extent.width);
  m_.call([=, this](const Assigned& /*r*/) {
    prepare_call(function, extent);
    m_.vzeroupper();
    m_.CodeGenerator::call(rax);
  });
  return load(staging(for_elements), result, {extent.width});
}

Lanes Memory::call_if_any(const Lanes& wanted, TileFunction function, std::span<const Lanes> operands,
                          std::span<const DType> dtypes, DType result, Extent extent) {
  stage_operands(operands, dtypes, extent.width);
  Vreg any = wanted[0];
  for (int k = 1; k < extent.width.groups; ++k)
    any = arithmetic_.apply(Primitive::bit_or, DType::bool_, any, wanted[k]);
  if (extent.is_tail) any = arithmetic_.apply(Primitive::bit_and, DType::bool_, any, narrow_mask_[0]);
  m_.rare_call(any, [=, this] { prepare_call(function, extent); });
  return load(staging(for_elements), result, {extent.width});
}

void Memory::note_first_failure(const Locator& fault, const Lanes& value, const Lanes& holds, DType dtype,
                                Extent extent) {
  for (int k = 0; k < extent.width.registers(dtype); ++k) {
    Vreg fine = holds[k];
    if (extent.is_tail)
      fine = arithmetic_.apply(Primitive::bit_or, dtype, fine, arithmetic_.invert(tail_mask(dtype)[k]));
    m_.effect({fine, value[k]}, [this, fault, size = size_of(dtype)](const Assigned& r) {
      Xbyak::Label done;
      if (m_.is_avx512()) m_.vpmovd2m(m_.k1, r.reg[0]);
      m_.is_avx512() ? m_.kmovw(rdx.cvt32(), m_.k1) : m_.vmovmskps(rdx.cvt32(), r.reg[0]);
      m_.xor_(rdx, (1U << m_.lanes()) - 1);
      m_.jz(done);
      const RegExp place = fault();
      m_.cmp(m_.byte[place + offsetof(Fault, happened)], 0);
      m_.jne(done);
      m_.mov(m_.byte[place + offsetof(Fault, happened)], 1);
      m_.bsf(rdx, rdx);
      m_.vmovups(ptr[staging(for_elements)()], r.reg[1]);
      load_element(rdx, staging(for_elements)() + rdx * 4, size);
      m_.mov(ptr[place + offsetof(Fault, value)], rdx);
      m_.L(done);
    });
  }
}

}  // namespace onefold::x86
