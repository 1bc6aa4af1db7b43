#include "backends/cpu/x86/machine.h"

#include <algorithm>
#include <cstring>

namespace onefold::x86 {

using Kind = Machine::Step::Kind;

/// What the register allocator asks of the instruction set.
struct Machine::Target {
  using Assigned = x86::Assigned;

  Machine& m;

  Vector vector(int index) const { return m.vector(index); }
  static int index_of(const Vector& vector) { return vector.getIdx(); }
  Xbyak::Address address_of(const Place& place) const { return m.address_of(place); }
  int reserve_spill_slot() const { return m.reserve_frame(m.vector_bytes()); }
  template <class To, class From>
  void move(const To& to, const From& from) const {
    m.vmovaps(to, from);
  }
};

Machine::Machine(Isa isa, std::span<std::byte> buffer) : CodeGenerator(buffer.size(), buffer.data()), isa_(isa) {
  setDefaultJmpNEAR(true);
  allocatable_.reserve(32);
  places_.reserve(256);
  pending_.reserve(64);
  for (int index = 0; index < (is_avx512() ? 32 : 16); ++index) {
    if (index != scratch(0).getIdx() && index != scratch(1).getIdx()) allocatable_.push_back(index);
  }
}

void Machine::pack_16(const Xbyak::Xmm& packed, const Vector& lanes) {
  if (is_avx512()) return vpmovdw(packed, lanes);
  vextracti128(packed, lanes, 1);
  vpackusdw(packed, half(lanes), packed);
}

Vreg Machine::new_vreg(Place place) {
  places_.push_back(place);
  return static_cast<Vreg>(places_.size()) - 1;
}

Xbyak::Address Machine::address_of(const Place& place) const {
  return place.pool != absent ? ptr[rip + pool_label_ + place.pool] : ptr[rsp + place.frame];
}

Vreg Machine::pooled(const std::array<Bits, 8>& words) {
  for (const auto& [known, vreg] : pool_) {
    if (known == words) return vreg;
  }
  return pool_.emplace_back(words, new_vreg({.pool = static_cast<int>(pool_.size()) * vector_bytes()})).second;
}

Vreg Machine::constant(Bits bits, int size) {
  std::array<Bits, 8> words{};
  words.fill(size == 8 ? bits : (bits & 0xffffffffU) * 0x100000001U);
  return pooled(words);
}

Vreg Machine::ramp(std::int64_t step, int size) {
  std::array<Bits, 8> words{};
  for (std::int64_t lane = 0; lane < 64 / size; ++lane) {
    const std::int64_t value = lane * step;
    std::memcpy(reinterpret_cast<std::byte*>(words.data()) + lane * size, &value, size);
  }
  return pooled(words);
}

Vreg Machine::table(const std::function<int(int)>& value) {
  std::array<Bits, 8> words{};
  for (int lane = 0; lane < lanes(); ++lane) {
    words[lane / 2] |= Bits{static_cast<std::uint32_t>(value(lane))} << (lane % 2 * 32);
  }
  return pooled(words);
}

int Machine::reserve_frame(int bytes) {
  const auto offset = static_cast<int>(round_up(frame_bytes_, std::min(bytes, vector_bytes())));
  frame_bytes_ = offset + bytes;
  return offset;
}

Vreg Machine::variable() { return new_vreg({.frame = reserve_frame(vector_bytes())}); }

Vreg Machine::keep(Vreg value) {
  if (places_[value].is_in_memory()) return value;
  const Vreg kept = variable();
  assign(kept, value);
  return kept;
}

void Machine::add_step(Kind kind, Vreg result, std::initializer_list<Vreg> operands, unsigned from_memory,
                       Emit&& emit) {
  std::array<Vreg, 3> sources{absent, absent, absent};
  std::uint8_t count = 0;
  for (const Vreg operand : operands) {
    if (operand == absent) break;
    sources[count++] = operand;
  }
  pending_.push_back({kind, count, result, sources, from_memory, std::move(emit)});
}

Vreg Machine::op(std::initializer_list<Vreg> operands, unsigned from_memory, Emit emit) {
  add_step(Kind::pure, new_vreg({}), operands, from_memory, std::move(emit));
  return pending_.back().result;
}

void Machine::effect(std::initializer_list<Vreg> operands, Emit emit) {
  add_step(Kind::effect, absent, operands, 0, std::move(emit));
}

void Machine::call(Emit emit) { add_step(Kind::call, absent, {}, 0, std::move(emit)); }

// The arguments take registers that may hold pointers, so the caller saves those.
void Machine::rare_call(Vreg mask, std::function<void()> prepare) {
  has_rare_call_ = true;
  const std::array pointers{rsi, rdi, r8, r9, r10, r11};
  const int saved = reserve_frame(8 * static_cast<int>(pointers.size()));
  effect({mask}, [=, this, prepare = std::move(prepare)](const Assigned& r) {
    Xbyak::Label done;
    if (is_avx512()) vptestmd(k1, r.reg[0], r.reg[0]);
    is_avx512() ? kortestw(k1, k1) : vptest(r.reg[0], r.reg[0]);
    jz(done);
    for (std::size_t i = 0; i < pointers.size(); ++i) mov(ptr[rsp + saved + 8 * i], pointers[i]);
    prepare();
    CodeGenerator::call(saving_call_);
    for (std::size_t i = 0; i < pointers.size(); ++i) mov(pointers[i], ptr[rsp + saved + 8 * i]);
    L(done);
  });
}

void Machine::emit_saving_call() {
  const int bytes = register_count() * vector_bytes() + 56;  // the return address makes it whole vectors
  L(saving_call_);
  sub(rsp, bytes);
  for (int i = 0; i < register_count(); ++i) vmovaps(ptr[rsp + i * vector_bytes()], vector(allocatable_[i]));
  vzeroupper();
  CodeGenerator::call(rax);
  for (int i = 0; i < register_count(); ++i) vmovaps(vector(allocatable_[i]), ptr[rsp + i * vector_bytes()]);
  add(rsp, bytes);
  ret();
}

void Machine::assign(Vreg variable, Vreg value) { add_step(Kind::assign, variable, {value}, 0, {}); }

Machine::BasicBlock Machine::take_block() {
  std::vector<bool> used(places_.size());
  const auto is_needed = [&](const Step& step) { return step.kind != Kind::pure || used[step.result]; };
  for (auto step = pending_.rbegin(); step != pending_.rend(); ++step) {
    if (!is_needed(*step)) continue;
    for (const Vreg operand : step->operands()) used[operand] = true;
  }
  BasicBlock block;
  block.reserve(pending_.size());
  for (Step& step : pending_) {
    if (is_needed(step)) block.push_back(std::move(step));
  }
  pending_.clear();
  return block;
}

void Machine::pin(const BasicBlock& loop, std::span<const Vreg> variables) {
  constexpr int least_free = 4;  // three operands and a result
  constexpr int cost_of_a_load = 2;
  std::vector<int> savings(places_.size());
  std::vector<bool> live(places_.size());
  int live_count = 0;
  int most_live = 0;
  for (auto step = loop.rbegin(); step != loop.rend(); ++step) {
    if (step->kind == Kind::call) return;
    if (step->kind == Kind::pure) --live_count;
    for (std::size_t k = 0; k < step->operands().size(); ++k) {
      const Vreg value = step->operands()[k];
      if (places_[value].is_in_memory()) {
        savings[value] += (step->from_memory >> k & 1) != 0 ? 1 : cost_of_a_load;
      } else if (!live[value]) {
        live[value] = true;
        most_live = std::max(most_live, ++live_count);
      }
    }
  }
  const auto pin_one = [&](Vreg value, bool changes, int leave_free) {
    if (register_count() - std::ssize(pinned_) <= std::max(leave_free, least_free)) return;
    Place& place = places_[value];
    place.pinned = allocatable_[allocatable_.size() - 1 - pinned_.size()];
    if (!changes) vmovaps(vector(place.pinned), address_of(place));
    pinned_.push_back(value);
  };
  for (const Vreg value : variables) {
    pin_one(value, true, most_live);
    savings[value] = 0;
  }
  std::vector<Vreg> invariants;
  for (Vreg value = 0; value < std::ssize(savings); ++value) {
    if (savings[value] > 0) invariants.push_back(value);
  }
  std::ranges::sort(invariants, {}, [&](Vreg value) { return std::pair(-savings[value], value); });
  for (const Vreg value : invariants) pin_one(value, false, most_live + 1);
}

void Machine::unpin() {
  for (const Vreg value : std::exchange(pinned_, {})) places_[value].pinned = absent;
}

void Machine::emit_block(const BasicBlock& block) {
  if (block.empty()) return;
  unsigned usable = 0;
  for (const int index : allocatable_) usable |= 1U << index;
  for (const Vreg value : pinned_) usable &= ~(1U << places_[value].pinned);
  jit::RegisterAllocator<Target, Emit>({*this}, places_, block, usable).emit();
}

void Machine::emit_appendix() {
  if (has_rare_call_) emit_saving_call();
  align(64);
  L(pool_label_);
  for (const auto& [words, vreg] : pool_) {
    for (int i = 0; i < vector_bytes() / 8; ++i) dq(words[i]);
  }
}

}  // namespace onefold::x86
