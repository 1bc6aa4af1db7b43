// The loops of a program, over its rows and columns.

#include "backends/cpu/x86/generator.h"

#include <cstddef>

#include "backends/cpu/jit/unrolling.h"
#include "backends/cpu/x86/packed_pass.h"
#include "backends/cpu/x86/program_generator.h"

namespace onefold::x86 {
namespace {

using namespace Xbyak::util;  // NOLINT(google-build-using-namespace): the names of the registers
using jit::Prefetch;
using Level = Program::Level;
using Xbyak::Reg64;

const std::array saved_registers{rbx, rbp, r12, r13, r14, r15};

}  // namespace

std::size_t Generator::generate() {
  for (const Reg64& reg : saved_registers) m_.push(reg);
  m_.mov(rbp, rsp);
  m_.sub(rsp, INT32_MAX);
  const std::size_t frame_size_at = m_.getSize() - 4;
  m_.and_(rsp, -64);
  for (int field = 0; field < static_cast<int>(sizeof(Tile)); field += 8) {
    m_.mov(rax, ptr[rdi + field]);
    m_.mov(tile(field), rax);
  }
  m_.mov(cursors, tile(offsetof(Tile, cursors)));
  m_.mov(rcx, tile(offsetof(Tile, columns)));
  m_.and_(rcx, m_.lanes() - 1);
  memory_.prepare_tail(rcx);
  scalar_block(program_.blocks[0]);
  if (program_.is_recurrence) {
    recurrence();
  } else {
    fits_registers() ? strip() : rows();
  }
  if (streams_ && std::ranges::count(program_.strides, Stride::streaming) > 0) m_.sfence();
  m_.vzeroupper();
  m_.mov(rsp, rbp);
  std::for_each(saved_registers.rbegin(), saved_registers.rend(), [&](const Reg64& reg) { m_.pop(reg); });
  m_.ret();
  m_.emit_appendix();
  m_.rewrite(frame_size_at, m_.frame_bytes(), 4);
  return m_.getSize();
}

bool Generator::shifts_whole_row(const Instruction& x) const {
  return is_shifted(x) && (block_.level != Level::pass || x.operands[0] < block_.begin);
}

void Generator::rows() {
  Xbyak::Label next_row;
  m_.L(next_row);
  for (const Program::Block& block : std::span(program_.blocks).subspan(1)) {
    block.level == Level::row ? scalar_block(block) : pass(block);
  }
  for (int slot = 0; slot < std::ssize(program_.strides); ++slot) {
    m_.mov(rax, cursor(slot, offsetof(Cursor, row_stride)));
    m_.add(cursor(slot, offsetof(Cursor, address)), rax);
  }
  m_.dec(tile(offsetof(Tile, rows)));
  m_.jnz(next_row);
}

bool Generator::fits_registers() const {
  const int columns = program_.strip_columns;
  const auto is_plain = [&](const Instruction& x) {
    return !calls_out(x) && x.opcode != Opcode::gather && (!x.has_access() || program_.strides[x.slot] <= Stride::unit);
  };
  return columns > 0 && columns % m_.lanes() == 0 && columns <= jit::usual_unroll_factor * m_.lanes() &&
         std::ranges::count(program_.moves_down, true) <= std::ssize(pointer_registers) &&
         std::ranges::all_of(code_, is_plain);
}

void Generator::strip() {
  const int first = program_.blocks[0].end;
  std::map<int, Reg64> moving;  // by slot
  std::vector<bool> changes(code_.size());
  m_.xor_(column, column);
  for (int i = first; i < std::ssize(code_); ++i) {
    const Instruction& x = code_[i];
    const bool moves = x.has_access() && program_.moves_down[x.slot];
    changes[i] = moves || x.writes() || std::ranges::any_of(x.used(), [&](int operand) { return changes[operand]; });
    if (moves && !moving.contains(x.slot)) moving.emplace(x.slot, pointer_registers[moving.size()]);
    if (x.has_access()) point(i, moves ? std::optional(moving.at(x.slot)) : std::nullopt);
  }
  const auto lower_those_that = [&](bool change) {
    for (const Program::Block& block : std::span(program_.blocks).subspan(1)) {
      block_ = block;
      const Width width{block.level == Level::pass ? program_.strip_columns / m_.lanes() : 0};
      for (int i = block.begin; i < block.end; ++i) {
        if (changes[i] == change) values_[i] = lower(i, {width});
      }
    }
  };
  lower_those_that(false);
  for (int i = first; i < std::ssize(code_); ++i) {
    values_[i].wide_mask.clear();
    for (Vreg& value : values_[i].registers) value = m_.keep(value);
  }
  m_.flush();
  lower_those_that(true);
  const Machine::BasicBlock turn = m_.take_block();
  m_.pin(turn, {});
  m_.mov(limit, tile(offsetof(Tile, rows)));
  Xbyak::Label next_row;
  m_.align(16);
  m_.L(next_row);
  m_.emit_block(turn);
  for (const auto& [slot, pointer] : moving) m_.add(pointer, cursor(slot, offsetof(Cursor, row_stride)));
  m_.dec(limit);
  m_.jnz(next_row);
  m_.unpin();
}

void Generator::scalar_block(const Program::Block& block) {
  block_ = block;
  for (int i = block.begin; i < block.end; ++i) {
    if (code_[i].has_access()) point(i, std::nullopt);
    values_[i] = lower(i, {});
  }
  for (int i = block.begin; i < block.end; ++i) {
    if (last_use_[i] >= block.end) values_[i] = {{m_.keep(values_[i][0])}};
  }
  m_.flush();
}

void Generator::point(int i, std::optional<Reg64> reg) {
  const Instruction& instruction = code_[i];
  const bool shifted = shifts_whole_row(instruction);
  const Pointer pointer{reg, shifted && !reg ? m_.reserve_frame(8) : absent};
  pointers_[i] = pointer;
  const Xbyak::Address start = cursor(instruction.slot, offsetof(Cursor, address));
  if (shifted) {
    m_.effect({values_[instruction.used().back()][0]}, [=, this](const Assigned& r) {
      m_.vmovq(rdx, Xbyak::Xmm(r.reg[0].getIdx()));
      m_.mov(rax, start);
      m_.lea(reg.value_or(rax), ptr[rax + rdx * size_of(instruction.dtype)]);
      if (!reg) m_.mov(ptr[rsp + pointer.frame], rax);
    });
  } else if (reg) {
    m_.effect({}, [=, this](const Assigned& /*r*/) { m_.mov(*reg, start); });
  }
}

Locator Generator::locate(int i) {
  // So few captures need no allocation.
  return [this, i]() -> Xbyak::RegExp {
    const int size = code_[i].opcode == Opcode::iota ? 1 : size_of(code_[i].dtype);
    const int slot = code_[i].slot;
    const Pointer& pointer = pointers_.at(i);
    const Reg64 row = pointer.reg.value_or(rax);
    const Stride stride = program_.strides[slot];
    if (!pointer.reg)
      m_.mov(rax, pointer.frame != absent ? qword[rsp + pointer.frame] : cursor(slot, offsetof(Cursor, address)));
    if (is_alternate(stride)) {
      m_.lea(rcx, ptr[column + column]);
      return row + rcx * size;
    }
    if (stride != Stride::other) return stride == Stride::zero ? row : row + column * size;
    m_.mov(rcx, column);
    m_.imul(rcx, cursor(slot, offsetof(Cursor, column_stride)));
    return row + rcx;
  };
}

void Generator::pass(const Program::Block& block) {
  block_ = block;
  const bool calls =
      std::any_of(&code_[block.begin], &code_[block.end - 1] + 1, [&](const auto& x) { return calls_out(x); });
  const int packed_size = packed_lane_size(program_, block);
  // A call empties every register, so it had best take many vectors.
  Width widest{calls ? jit::usual_unroll_factor : jit::unroll_factor(program_, block, last_use_, m_.register_count())};
  if (packed_size > 0) widest = {1};
  std::size_t next_pointer = 0;
  std::vector<Vreg> variables;
  accumulators_.clear();
  scanners_.clear();
  for (int i = block.begin; i < block.end; ++i) {
    const Instruction& instruction = code_[i];
    if (instruction.has_access()) {
      const bool has_register = next_pointer < (calls ? 2 : pointer_registers.size());
      point(i, has_register ? std::optional(pointer_registers[next_pointer++]) : std::nullopt);
    }
    if (instruction.opcode == Opcode::scan) {
      const Scanner& scanner =
          scanners_.try_emplace(i, m_, arithmetic_, instruction, is_compensated(instruction, code_)).first->second;
      std::ranges::copy(scanner.variables(), std::back_inserter(variables));
    }
    if (instruction.opcode != Opcode::reduce) continue;
    accumulators_[i] =
        widest.each(instruction.dtype, [&](int /*index*/) { return variables.emplace_back(m_.variable()); });
  }
  m_.flush();

  m_.xor_(column, column);
  const std::map<int, Vreg> so_far = packed_size > 0 ? packed_loops(packed_size) : std::map<int, Vreg>();
  if (packed_size == 0) prefetch(widest);
  const Machine::BasicBlock main = body({widest});
  m_.pin(main, variables);
  for (const auto& [i, partials] : accumulators_) {
    for (const Vreg partial : partials.registers)
      m_.assign(partial, partial == partials[0] && so_far.contains(i) ? so_far.at(i) : identity(code_[i]));
  }
  for (auto& [i, scanner] : scanners_) scanner.start();
  m_.flush();
  if (packed_size == 0 || !m_.is_avx512()) {
    loop(main, widest.groups);
    if (widest.groups > 1) loop(body({{1}}), 1);
    finish_row(body({{1}, true}));
  }

  for (auto& [i, partials] : accumulators_) {
    const Primitive combiner = combiner_of(code_[i].reduction);
    Lanes::Registers& left = partials.registers;
    for (std::size_t count = left.size() / 2; count > 0; count /= 2) {
      for (std::size_t k = 0; k < count; ++k)
        left[k] = arithmetic_.apply(combiner, code_[i].dtype, left[k], left[k + count]);
    }
    values_[i] = {{m_.keep(arithmetic_.across_lanes(combiner, code_[i].dtype, left[0]))}};
  }
  m_.flush();
  m_.unpin();
}

std::map<int, Vreg> Generator::packed_loops(int lane_bytes) {
  constexpr int most = PackedPass::most_vectors;
  const int groups = 4 / lane_bytes;  // in a vector
  PackedPass packed(
      m_, arithmetic_, program_, block_, values_, [this](int i) { return locate(i); }, streams_);
  m_.flush();
  prefetch({most * groups});
  const Machine::BasicBlock main = packed.body(most);
  m_.pin(main, packed.accumulators());
  packed.start();
  m_.flush();
  loop(main, most * groups);
  loop(packed.body(1), groups);
  if (m_.is_avx512()) {
    finish_row(packed.tail([this] {
      m_.mov(rcx, tile(offsetof(Tile, columns)));
      m_.sub(rcx, column);
    }));
  }
  std::map<int, Vreg> results = packed.finish();
  m_.flush();
  m_.unpin();
  return results;
}

void Generator::prefetch(Width width) {
  for (const auto [pass, kind, i] : prefetches_) {
    if (pass != block_.begin) continue;
    const int slot = code_[i].slot;
    const int step = size_of(code_[i].dtype) * (is_alternate(program_.strides[slot]) ? 2 : 1);
    if (kind != Prefetch::Kind::next_row) {
      memory_.prefetch(locate(i), cursor(slot, offsetof(Cursor, ahead)), step, width, kind);
      continue;
    }
    const auto current = [this, slot, step] {
      m_.mov(rax, cursor(slot, offsetof(Cursor, address)));
      return rax + column * step;
    };
    memory_.prefetch(current, cursor(slot, offsetof(Cursor, row_stride)), step, width, kind);
  }
}

Machine::BasicBlock Generator::body(Extent extent) {
  pairs_.clear();
  for (int i = block_.begin; i < block_.end; ++i) values_[i] = lower(i, extent);
  return m_.take_block();
}

void Generator::loop(const Machine::BasicBlock& turn, int groups) {
  const int step = groups * m_.lanes();
  Xbyak::Label top;
  Xbyak::Label done;
  m_.mov(limit, tile(offsetof(Tile, columns)));
  m_.and_(limit, -step);
  m_.cmp(column, limit);
  m_.jae(done);
  m_.align(16);
  m_.L(top);
  m_.emit_block(turn);
  m_.add(column, step);
  m_.cmp(column, limit);
  m_.jb(top);
  m_.L(done);
}

void Generator::finish_row(const Machine::BasicBlock& tail) {
  Xbyak::Label done;
  m_.cmp(column, tile(offsetof(Tile, columns)));
  m_.jae(done);
  m_.emit_block(tail);
  m_.L(done);
}

Vreg Generator::identity(const Instruction& reduce) {
  return constant(identity_of(reduce.reduction, reduce.dtype), reduce.dtype);
}

std::size_t generate(const Program& program, Isa isa, std::span<std::byte> buffer) {
  try {
    return Generator(program, isa, buffer).generate();
  } catch (const Xbyak::Error& error) {
    if (error != Xbyak::ERR_CODE_IS_TOO_BIG) throw;
    return 0;
  }
}

}  // namespace onefold::x86
