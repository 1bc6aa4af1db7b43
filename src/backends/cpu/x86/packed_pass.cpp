#include "backends/cpu/x86/packed_pass.h"

#include "backends/cpu/x86/encoding.h"

namespace onefold::x86 {
namespace {

using Xbyak::util::ptr;
using Xbyak::util::rax;
using Xbyak::util::rcx;
using Xbyak::util::T_z;

/// Whether it widens bytes to 64 bits. A sum takes the bytes themselves, eight at a time.
bool widens_bytes(const Instruction& x, std::span<const Instruction> code) {
  return x.is(Primitive::cast) && is_integer(x.dtype) && size_of(x.dtype) == 8 &&
         size_of(code[x.operands[0]].dtype) == 1;
}

bool has_packed_form(const Instruction& x, const Program& program, const Program::Block& pass) {
  if (x.opcode == Opcode::reduce) return true;
  if (x.opcode == Opcode::gather && x.operands[0] >= pass.begin) return false;
  if (x.reads() || x.writes()) {
    const Stride stride = program.strides[x.slot];
    return stride == Stride::unit || stride == Stride::prefetched || stride == Stride::streaming;
  }
  if (x.opcode != Opcode::compute) return false;
  if (x.is(Primitive::select) || x.is(Primitive::bitcast)) return true;
  const DType operand = program.code[x.operands[0]].dtype;
  return !is_floating(operand) && !is_floating(x.dtype) && is_native(x.primitive, operand) && !x.is(Primitive::shl) &&
         !x.is(Primitive::shr);
}

}  // namespace

int packed_lane_size(const Program& program, const Program::Block& pass) {
  unsigned sizes = 0;  // a bit for each
  const auto note = [&](DType dtype) { sizes |= dtype == DType::bool_ ? 0 : size_of(dtype); };
  for (const Instruction& x : std::span(program.code).subspan(pass.begin, pass.end - pass.begin)) {
    const bool sums_bytes = x.opcode == Opcode::reduce && x.reduction == Reduction::sum &&
                            x.operands[0] >= pass.begin && widens_bytes(program.code[x.operands[0]], program.code);
    if (sums_bytes || widens_bytes(x, program.code)) {
      sizes |= 1;
      continue;
    }
    note(x.dtype);
    for (const int operand : x.reads() ? std::span<const int>() : x.used()) note(program.code[operand].dtype);
    if (sizes > 2 || !has_packed_form(x, program, pass)) return 0;
  }
  return sizes > 2 ? 0 : std::max(static_cast<int>(sizes), 1);
}

PackedPass::PackedPass(Machine& machine, Arithmetic& arithmetic, const Program& program, const Program::Block& pass,
                       std::span<const Lanes> outer, std::function<Locator(int)> locate, bool streams)
    : m_(machine),
      arithmetic_(arithmetic),
      program_(program),
      pass_(pass),
      locate_(std::move(locate)),
      streams_(streams),
      has_bytes_(packed_lane_size(program, pass) == 1),
      values_(pass.end, absent) {
  for (int i = pass.begin; i < pass.end; ++i) {
    for (const int operand : program.code[i].used()) {
      if (operand >= pass.begin || values_[operand] != absent || program.code[i].reads()) continue;
      values_[operand] = m_.keep(m_.op({outer[operand][0]}, 0, [this](const Assigned& r) {
        const Xbyak::Xmm low(r.reg[0].getIdx());
        has_bytes_ ? m_.vpbroadcastb(r.result, low) : m_.vpbroadcastw(r.result, low);
      }));
    }
    if (program.code[i].opcode == Opcode::reduce) std::ranges::generate(partials_[i], [&] { return m_.variable(); });
  }
}

std::vector<Vreg> PackedPass::accumulators() const {
  std::vector<Vreg> all;
  for (const auto& [i, partials] : partials_) all.insert(all.end(), partials.begin(), partials.end());
  return all;
}

Vreg PackedPass::splat(Bits bits) {
  return m_.constant(has_bytes_ ? (bits & 0xffU) * 0x01010101U : (bits & 0xffffU) * 0x10001U, 4);
}

Vreg PackedPass::identity(const Instruction& reduce) {
  const Bits bits = identity_of(reduce.reduction, reduce.dtype);
  return splat(reduce.dtype == DType::bool_ ? -bits : bits);
}

void PackedPass::start() {
  for (const auto& [i, partials] : partials_) {
    for (const Vreg partial : partials) m_.assign(partial, identity(program_.code[i]));
  }
}

Machine::BasicBlock PackedPass::tail(const std::function<void()>& count_to_rcx) {
  m_.effect({}, [this, count_to_rcx](const Assigned& /*r*/) {
    count_to_rcx();
    m_.mov(rax, -1);
    m_.bzhi(rax, rax, rcx);
    m_.kmovq(m_.k3, rax);
  });
  is_tail_ = true;
  return body(1);
}

Machine::BasicBlock PackedPass::body(int vectors) {
  // Stores may follow each vector's loads, since an output shares no element but its own with an input.
  for (int vector = 0; vector < vectors; ++vector) {
    for (int i = pass_.begin; i < pass_.end; ++i) {
      const Instruction& x = program_.code[i];
      if (x.reads()) values_[i] = load(i, vector);
      if (x.opcode == Opcode::compute) values_[i] = compute(x);
      if (x.opcode == Opcode::store) store(i, vector, values_[x.operands[0]]);
      if (x.opcode == Opcode::accumulate) store(i, vector, join(x, load(i, vector)));
      if (x.opcode == Opcode::reduce) m_.assign(partials_[i][vector], join(x, partials_[i][vector]));
    }
  }
  return m_.take_block();
}

std::map<int, Vreg> PackedPass::finish() {
  std::map<int, Vreg> results;
  for (const auto& [i, partials] : partials_) {
    const Instruction& x = program_.code[i];
    const bool sums = size_of(x.dtype) == 8;
    const auto both = [&](Vreg a, Vreg b) {
      return sums ? arithmetic_.apply(Primitive::add, x.dtype, a, b) : apply(combiner_of(x.reduction), x.dtype, a, b);
    };
    Vreg all = both(both(partials[0], partials[1]), both(partials[2], partials[3]));
    if (!sums) {
      // The top of each 32 bits takes in the rest, and then moves down.
      const int bits = has_bytes_ ? 8 : 16;
      for (int count = 16; count >= bits; count /= 2) all = both(all, arithmetic_.shift(Primitive::shl, all, count));
      all = arithmetic_.apply(Primitive::shr, x.dtype == DType::bool_ ? DType::int32 : DType::uint32, all,
                              m_.constant(32 - bits, 4));
    }
    results[i] = m_.keep(all);
  }
  return results;
}

Vreg PackedPass::load(int i, int vector) {
  const DType dtype = program_.code[i].dtype;
  const bool widens = dtype == DType::bool_ && !has_bytes_;
  const int offset = vector * m_.vector_bytes() / (widens ? 2 : 1);
  const Vreg value = m_.op({}, 0, [this, i, widens, offset, is_tail = is_tail_](const Assigned& r) {
    const Xbyak::Address source = ptr[locate_(i)() + offset];
    const Vector target = is_tail ? r.result | m_.k3 | T_z : r.result;
    if (widens) return m_.vpmovzxbw(target, source);
    if (!is_tail) return m_.vmovups(target, source);
    has_bytes_ ? m_.vmovdqu8(target, source) : m_.vmovdqu16(target, source);
  });
  return dtype == DType::bool_ ? compare(not_equal, dtype, value, splat(0)) : value;
}

void PackedPass::store(int i, int vector, Vreg value) {
  const Instruction& x = program_.code[i];
  const bool narrows = x.dtype == DType::bool_ && !has_bytes_;
  const bool streams = streams_ && program_.strides[x.slot] == Stride::streaming;
  if (x.dtype == DType::bool_) value = arithmetic_.apply(Primitive::bit_and, x.dtype, value, splat(1));
  m_.effect({value}, [=, this, is_tail = is_tail_,
                      offset = vector * m_.vector_bytes() / (narrows ? 2 : 1)](const Assigned& r) {
    const Xbyak::Address target = ptr[locate_(i)() + offset];
    const Xbyak::Xmm bytes = m_.half(m_.scratch(0));
    if (narrows && m_.is_avx512()) m_.vpmovwb(bytes, r.reg[0]);
    if (narrows && !m_.is_avx512()) {
      m_.vextracti128(bytes, r.reg[0], 1);
      m_.vpackuswb(bytes, m_.half(r.reg[0]), bytes);
    }
    const Xbyak::Xmm& source = narrows ? bytes : r.reg[0];
    if (is_tail)
      return narrows || has_bytes_ ? m_.vmovdqu8(target | m_.k3, source) : m_.vmovdqu16(target | m_.k3, source);
    streams ? m_.vmovntps(target, source) : m_.vmovups(target, source);
  });
}

Vreg PackedPass::join(const Instruction& reduce, Vreg partial) {
  Vreg term = values_[reduce.operands[0]];
  if (is_tail_ && reduce.opcode == Opcode::reduce) {
    term = m_.op({identity(reduce), term}, second, [this](const Assigned& r) {
      (m_.*(has_bytes_ ? &G::vpblendmb : &G::vpblendmw))(r.result | m_.k3, r.reg[0], r.any(1));
    });
  }
  if (size_of(reduce.dtype) < 8) return apply(combiner_of(reduce.reduction), reduce.dtype, partial, term);
  // The instruction sums unsigned bytes, so signed ones are first raised by 128.
  const bool is_signed = program_.code[program_.code[reduce.operands[0]].operands[0]].dtype == DType::int8;
  const Vreg bytes = is_signed ? arithmetic_.apply(Primitive::bit_xor, DType::int8, term, splat(0x80)) : term;
  Vreg sums = m_.binary(&G::vpsadbw, bytes, splat(0));
  if (is_signed) sums = arithmetic_.apply(Primitive::sub, DType::int64, sums, m_.constant(Bits{8} * 0x80, 8));
  return arithmetic_.apply(Primitive::add, DType::int64, partial, sums);
}

Vreg PackedPass::compute(const Instruction& x) {
  const DType dtype = program_.code[x.operands[0]].dtype;
  const Vreg a = values_[x.operands[0]];
  const Vreg last = values_[x.used().back()];
  if (x.is(Primitive::select)) {
    const Vreg then = values_[x.operands[1]];
    if (m_.is_avx512()) return arithmetic_.select(a, then, last);
    return m_.op({a, then, last}, second,
                 [this](const Assigned& r) { m_.vpblendvb(r.result, r.reg[2], r.any(1), r.reg[0]); });
  }
  if (x.is(Primitive::cast) || x.is(Primitive::bitcast)) {
    if (dtype == x.dtype) return a;
    if (x.dtype == DType::bool_) return compare(not_equal, dtype, a, splat(0));
    return dtype == DType::bool_ ? arithmetic_.apply(Primitive::bit_and, dtype, a, splat(1)) : a;
  }
  if (!is_comparison(x.primitive)) return apply(x.primitive, dtype, a, last);
  return compare(x.is(Primitive::eq) ? equal : x.is(Primitive::lt) ? less : less_or_equal, dtype, a, last);
}

Vreg PackedPass::apply(Primitive primitive, DType dtype, Vreg a, Vreg b) {
  if (dtype == DType::bool_) return arithmetic_.apply(primitive, dtype, a, b);
  const auto by_dtype = [&](auto int8, auto uint8, auto int16, auto uint16) {
    const std::array<decltype(int8), 4> mnemonics{int8, uint8, int16, uint16};
    return m_.binary(mnemonics[(has_bytes_ ? 0 : 2) + (is_unsigned(dtype) ? 1 : 0)], a, b, true);
  };
  switch (primitive) {
    case Primitive::add: return m_.binary(has_bytes_ ? &G::vpaddb : &G::vpaddw, a, b, true);
    case Primitive::sub: return m_.binary(has_bytes_ ? &G::vpsubb : &G::vpsubw, a, b);
    case Primitive::mul: return has_bytes_ ? multiply_bytes(a, b) : m_.binary(&G::vpmullw, a, b, true);
    case Primitive::neg: return apply(Primitive::sub, dtype, splat(0), a);
    case Primitive::abs: return is_unsigned(dtype) ? a : m_.unary(has_bytes_ ? &G::vpabsb : &G::vpabsw, a);
    case Primitive::min: return by_dtype(&G::vpminsb, &G::vpminub, &G::vpminsw, &G::vpminuw);
    case Primitive::max: return by_dtype(&G::vpmaxsb, &G::vpmaxub, &G::vpmaxsw, &G::vpmaxuw);
    case Primitive::bit_and:
    case Primitive::bit_or:
    case Primitive::bit_xor: return arithmetic_.apply(primitive, dtype, a, b);
    default: no_instruction(primitive, dtype);
  }
}

// Even and odd bytes are multiplied apart, as the halves of 16-bit lanes.
Vreg PackedPass::multiply_bytes(Vreg a, Vreg b) {
  const auto masked = [&](Vreg x, Bits mask) { return m_.binary(&G::vandps, x, m_.constant(mask, 4), true); };
  const Vreg even = masked(m_.binary(&G::vpmullw, a, b, true), 0x00ff00ff);
  const Vreg lowered = m_.op({a}, 0, [this](const Assigned& r) { m_.vpsrlw(r.result, r.reg[0], 8); });
  return m_.binary(&G::vorps, even, m_.binary(&G::vpmullw, lowered, masked(b, 0xff00ff00), true), true);
}

Vreg PackedPass::compare(int predicate, DType dtype, Vreg a, Vreg b) {
  const bool is_signed = dtype != DType::bool_ && !is_unsigned(dtype);
  if (m_.is_avx512()) {
    return m_.op({a, b}, second, [this, predicate, is_signed](const Assigned& r) {
      const auto signed_form = has_bytes_ ? &G::vpcmpb : &G::vpcmpw;
      const auto unsigned_form = has_bytes_ ? &G::vpcmpub : &G::vpcmpuw;
      (m_.*(is_signed ? signed_form : unsigned_form))(m_.k1, r.reg[0], r.any(1), predicate);
      has_bytes_ ? m_.vpmovm2b(r.result, m_.k1) : m_.vpmovm2w(r.result, m_.k1);
    });
  }
  if (predicate == not_equal) return arithmetic_.invert(compare(equal, dtype, a, b));
  if (predicate == less && !is_signed) return arithmetic_.invert(compare(less_or_equal, dtype, b, a));
  if (predicate == less_or_equal) b = apply(Primitive::min, dtype, a, b);
  return m_.op({b, a}, second, [this, predicate](const Assigned& r) {
    if (predicate == less)
      return has_bytes_ ? m_.vpcmpgtb(r.result, r.reg[0], r.any(1)) : m_.vpcmpgtw(r.result, r.reg[0], r.any(1));
    has_bytes_ ? m_.vpcmpeqb(r.result, r.reg[0], r.any(1)) : m_.vpcmpeqw(r.result, r.reg[0], r.any(1));
  });
}

}  // namespace onefold::x86
