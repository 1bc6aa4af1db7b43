#pragma once

#include <map>

#include "backends/cpu/jit/prefetching.h"
#include "backends/cpu/x86/generator.h"
#include "backends/cpu/x86/memory.h"
#include "backends/cpu/x86/scanner.h"
#include "compiler/tuning.h"

namespace onefold::x86 {

/// Writes the machine code of one program.
class Generator {
 public:
  Generator(const Program& program, Isa isa, std::span<std::byte> buffer)
      : code_(program.code),
        program_(program),
        streams_(isa != Isa::avx512 || tuning().streams_on_avx512),
        prefetches_(jit::plan_prefetches(program, streams_)),
        m_(isa, buffer),
        arithmetic_(m_),
        memory_(m_, arithmetic_),
        tile_(m_.reserve_frame(sizeof(Tile))),
        values_(code_.size()),
        last_use_(code_.size(), absent) {
    for (int i = 0; i < std::ssize(code_); ++i) {
      for (const int operand : code_[i].used()) last_use_[operand] = i;
    }
  }

  std::size_t generate();

 private:
  static constexpr Xbyak::Reg64 cursors{Xbyak::Operand::RBX};
  static constexpr Xbyak::Reg64 column{Xbyak::Operand::R12};
  static constexpr Xbyak::Reg64 limit{Xbyak::Operand::R13};
  // The first two survive a call.
  static constexpr std::array pointer_registers{Xbyak::util::r14, Xbyak::util::r15, Xbyak::util::rsi, Xbyak::util::rdi,
                                                Xbyak::util::r8,  Xbyak::util::r9,  Xbyak::util::r10, Xbyak::util::r11};

  /// Whether its last operand moves its place: it is a gather, or such a store of a recurrence.
  static bool is_shifted(const Instruction& x) {
    return x.opcode == Opcode::gather || (x.writes() && x.operands[1] != absent);
  }

  /// Where a pass finds the start of an access's row.
  struct Pointer {
    std::optional<Xbyak::Reg64> reg;
    int frame = absent;
  };

  Xbyak::Address tile(std::size_t field) const { return Xbyak::util::qword[Xbyak::util::rsp + tile_ + field]; }
  static Xbyak::Address cursor(int slot, std::size_t field) {
    return Xbyak::util::qword[cursors + slot * sizeof(Cursor) + field];
  }

  DType operand_dtype(const Instruction& instruction) const { return code_[instruction.used().back()].dtype; }

  /// Whether it has a shift that is the same throughout the block, so that only its pointer moves.
  bool shifts_whole_row(const Instruction& x) const;
  void rows();
  /// Whether it is a strip of a few whole vectors, with a register for each pointer that moves.
  bool fits_registers() const;
  /// One loop, in which a turn does a whole row.
  void strip();
  void scalar_block(const Program::Block& block);
  /// Readies the pointer that instruction i will use.
  void point(int i, std::optional<Xbyak::Reg64> reg);
  Locator locate(int i);
  void pass(const Program::Block& block);
  /// Does as much of the row as it can in packed lanes. Returns what each reduction has joined.
  std::map<int, Vreg> packed_loops(int lane_bytes);
  void prefetch(Width width);
  Machine::BasicBlock body(Extent extent);
  void loop(const Machine::BasicBlock& turn, int groups);
  void finish_row(const Machine::BasicBlock& tail);
  Vreg constant(Bits bits, DType dtype) { return m_.constant(dtype == DType::bool_ ? -bits : bits, lane_size(dtype)); }
  Vreg identity(const Instruction& reduce);

  // In recurrence.cpp.

  /// One loop, which holds the carries in registers.
  void recurrence();
  /// Readies the pointers of a recurrence, but for shifted ones. Returns the registers of those that move, by slot.
  std::map<int, Xbyak::Reg64> point_at_rows(std::span<const Instruction> row);
  /// If there is a guard, `turn` leaves it in edx.
  void repeat_rows(const Machine::BasicBlock& turn, const std::map<int, Xbyak::Reg64>& pointers);

  // In lowering.cpp.

  bool calls_out(const Instruction& x) const;
  Lanes lower(int i, Extent extent);
  Xbyak::Address column_stride(int i) const { return cursor(code_[i].slot, offsetof(Cursor, column_stride)); }

  Lanes read(int i, Extent extent);
  void write(int i, const Lanes& value, Extent extent);
  /// Joins register k of a reduction's operand to `partial`.
  Vreg join(const Instruction& instruction, Vreg partial, int k);
  void reduce(const Instruction& instruction, const Lanes& partials, Extent extent);
  Lanes compute(const Instruction& instruction, Extent extent);
  Lanes require(const Instruction& instruction, const Lanes& value, const Lanes& holds, Extent extent);
  /// Where one machine instruction does the work of this one and that of an operand.
  std::optional<Lanes> compute_with_operands(const Instruction& instruction, Extent extent);

  const std::vector<Instruction>& code_;
  const Program& program_;
  bool streams_;
  std::vector<jit::Prefetch> prefetches_;
  Machine m_;
  Arithmetic arithmetic_;
  Memory memory_;
  int tile_;  ///< Where the frame holds a copy of the `Tile`.
  std::vector<Lanes> values_;
  std::vector<int> last_use_;
  Program::Block block_{};
  std::map<int, Pointer> pointers_;
  std::map<int, Lanes> accumulators_;
  std::map<int, Scanner> scanners_;
  std::map<int, std::array<Lanes, 2>> pairs_;  ///< What this body has loaded, by the slot of the first of each.
};

}  // namespace onefold::x86
