// The loop of a `scan` or a `while_loop` whose carries fit in registers.

#include "backends/cpu/x86/program_generator.h"

namespace onefold::x86 {
namespace {

using namespace Xbyak::util;  // NOLINT(google-build-using-namespace): the names of the registers
using Xbyak::Reg64;

}  // namespace

void Generator::recurrence() {
  block_ = program_.blocks[1];
  const std::span row(&code_[block_.begin], block_.end - block_.begin);
  std::map<int, Vreg> carries;  // by slot
  std::vector<Vreg> variables;
  for (const Instruction& x : row) {
    if (x.writes() && !is_shifted(x) && !program_.moves_down[x.slot])
      carries[x.slot] = variables.emplace_back(m_.variable());
  }
  const std::map<int, Reg64> pointers = point_at_rows(row);
  m_.flush();

  std::map<int, Vreg> next;  // by the number of the store
  for (int i = block_.begin; i < block_.end; ++i) {
    const Instruction& x = code_[i];
    if (is_shifted(x)) point(i, std::nullopt);
    if (!x.has_access() || !carries.contains(x.slot)) {
      values_[i] = lower(i, {});
    } else if (x.writes()) {
      next[i] = values_[x.operands[0]][0];
      // It may be given its own next value first.
      if (std::ranges::count(variables, next[i]) > 0)
        next[i] = m_.op({next[i]}, first, [this](const Assigned& r) { m_.vmovaps(r.result, r.any(0)); });
    } else {
      values_[i] = {{carries.at(x.slot)}};
    }
  }
  for (const auto& [i, value] : next) m_.assign(carries.at(code_[i].slot), value);
  if (program_.guard != absent) {
    m_.effect({carries.at(program_.guard)},
              [this](const Assigned& r) { m_.vmovd(edx, Xbyak::Xmm(r.reg[0].getIdx())); });
  }
  const Machine::BasicBlock turn = m_.take_block();

  m_.pin(turn, variables);
  for (const auto& [i, value] : next) m_.assign(carries.at(code_[i].slot), read(i, {})[0]);
  m_.flush();
  repeat_rows(turn, pointers);
  for (const auto& [i, value] : next) write(i, {{carries.at(code_[i].slot)}}, {});
  m_.flush();
  m_.unpin();
}

std::map<int, Reg64> Generator::point_at_rows(std::span<const Instruction> row) {
  const bool calls = std::ranges::any_of(row, [&](const Instruction& x) { return calls_out(x); });
  std::map<int, Reg64> registers;
  for (int i = block_.begin; i < block_.end; ++i) {
    const int slot = code_[i].slot;
    if (!code_[i].has_access() || is_shifted(code_[i])) continue;
    const auto gathers = [&](const Instruction& x) { return x.opcode == Opcode::gather && x.slot == slot; };
    if (program_.moves_down[slot] && registers.size() < (calls ? 2 : pointer_registers.size()) &&
        std::ranges::none_of(row, gathers)) {
      registers.try_emplace(slot, pointer_registers[registers.size()]);
    }
    point(i, registers.contains(slot) ? std::optional(registers.at(slot)) : std::nullopt);
  }
  return registers;
}

void Generator::repeat_rows(const Machine::BasicBlock& turn, const std::map<int, Reg64>& pointers) {
  Xbyak::Label next_row;
  Xbyak::Label done;
  m_.mov(limit, tile(offsetof(Tile, rows)));
  m_.align(16);
  m_.L(next_row);
  m_.emit_block(turn);
  if (program_.guard != absent) {
    m_.test(edx, edx);
    m_.jz(done);
  }
  for (int slot = 0; slot < std::ssize(program_.strides); ++slot) {
    if (const auto pointer = pointers.find(slot); pointer != pointers.end()) {
      m_.add(pointer->second, cursor(slot, offsetof(Cursor, row_stride)));
    } else if (program_.moves_down[slot]) {
      m_.mov(rax, cursor(slot, offsetof(Cursor, row_stride)));
      m_.add(cursor(slot, offsetof(Cursor, address)), rax);
    }
  }
  m_.dec(limit);
  m_.jnz(next_row);
  m_.L(done);
}

}  // namespace onefold::x86
