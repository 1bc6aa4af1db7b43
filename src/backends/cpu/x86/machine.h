#pragma once

#include <xbyak/xbyak.h>

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/jit/register_allocator.h"
#include "backends/cpu/x86/compile.h"
#include "core/small_function.h"

namespace onefold::x86 {

/// A ymm or zmm register.
using Vector = Xbyak::Ymm;

using jit::Vreg;

// Which operands of a step may stay in memory.
inline constexpr unsigned first = 1;
inline constexpr unsigned second = 2;
inline constexpr unsigned third = 4;

/// What a step's virtual registers became. The result may be an operand's register, so a step writes it last.
struct Assigned {
  Vector result;
  std::array<Vector, 3> reg;
  int in_memory = absent;  ///< The one operand that was left in memory.
  std::optional<Xbyak::Address> address;

  const Xbyak::Operand& any(int i) const {
    return i == in_memory ? static_cast<const Xbyak::Operand&>(*address) : static_cast<const Xbyak::Operand&>(reg[i]);
  }
};

/// An assembler with virtual vector registers. Steps are collected into basic blocks, and each block is given
/// registers as it is emitted.
class Machine : public Xbyak::CodeGenerator {
 public:
  using Emit = SmallFunction<const Assigned&, 32>;

  using Step = jit::Operation<Emit>;
  using BasicBlock = std::vector<Step>;

  Machine(Isa isa, std::span<std::byte> buffer);

  bool is_avx512() const { return isa_ == Isa::avx512; }
  int vector_bytes() const { return is_avx512() ? 64 : 32; }
  /// Of 32 bits each.
  int lanes() const { return vector_bytes() / 4; }
  int register_count() const { return static_cast<int>(allocatable_.size()); }

  /// Register 0 or 1 of those that any step may overwrite.
  Vector scratch(int which) const { return vector(14 + which); }
  /// The lower half of a vector.
  Xbyak::Xmm half(const Vector& v) const { return is_avx512() ? Xbyak::Ymm(v.getIdx()) : Xbyak::Xmm(v.getIdx()); }

  /// Packs 32-bit lanes that hold 16 bits each into the half of a scratch register.
  void pack_16(const Xbyak::Xmm& packed, const Vector& lanes);

  /// `bits` in every lane of `size` bytes.
  Vreg constant(Bits bits, int size);
  /// `step * i` in lane i.
  Vreg ramp(std::int64_t step, int size);
  /// `value(i)` in lane i, of 32 bits.
  Vreg table(const std::function<int(int)>& value);
  /// A register with a place in the frame, whose value outlasts a block.
  Vreg variable();
  /// `value`, in a form that later blocks can use.
  Vreg keep(Vreg value);
  /// Returns the offset from rsp.
  int reserve_frame(int bytes);
  int frame_bytes() const { return frame_bytes_; }

  Vreg op(std::initializer_list<Vreg> operands, unsigned from_memory, Emit emit);
  template <class Mnemonic>
  Vreg unary(Mnemonic mnemonic, Vreg a) {
    return op({a}, first, [this, mnemonic](const Assigned& r) { (this->*mnemonic)(r.result, r.any(0)); });
  }
  template <class Mnemonic>
  Vreg binary(Mnemonic mnemonic, Vreg a, Vreg b, bool commutes = false) {
    return op({a, b}, commutes ? first | second : second, [this, mnemonic](const Assigned& r) {
      const int left = r.in_memory == 0 ? 1 : 0;
      (this->*mnemonic)(r.result, r.reg[left], r.any(1 - left));
    });
  }
  void effect(std::initializer_list<Vreg> operands, Emit emit);
  /// A step that may overwrite every vector register.
  void call(Emit emit);
  /// If a lane of `mask` is true, runs `prepare` and calls the C function at rax. Only rax, rcx and rdx are lost.
  void rare_call(Vreg mask, std::function<void()> prepare);
  void assign(Vreg variable, Vreg value);

  /// The steps added since the last call, less those whose results go unused.
  BasicBlock take_block();
  /// Until `unpin`, holds in registers, as room allows, the `variables` and then what else `loop` reads most. The
  /// variables have no value before this, or after `unpin`.
  void pin(const BasicBlock& loop, std::span<const Vreg> variables);
  void unpin();
  void emit_block(const BasicBlock& block);
  void flush() { emit_block(take_block()); }

  /// After the last instruction: what rare calls share, and the constants.
  void emit_appendix();

 private:
  struct Target;
  using Place = jit::Place;

  Vector vector(int index) const { return is_avx512() ? Xbyak::Zmm(index) : Xbyak::Ymm(index); }
  Xbyak::Address address_of(const Place& place) const;
  void add_step(Step::Kind kind, Vreg result, std::initializer_list<Vreg> operands, unsigned from_memory, Emit&& emit);
  Vreg new_vreg(Place place);
  Vreg pooled(const std::array<Bits, 8>& words);
  void emit_saving_call();

  Isa isa_;
  std::vector<int> allocatable_;
  std::vector<Place> places_;
  std::vector<Vreg> pinned_;
  std::vector<std::pair<std::array<Bits, 8>, Vreg>> pool_;
  Xbyak::Label pool_label_;
  Xbyak::Label saving_call_;
  bool has_rare_call_ = false;
  BasicBlock pending_;
  int frame_bytes_ = 0;
};

}  // namespace onefold::x86
