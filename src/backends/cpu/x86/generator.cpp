#include "backends/cpu/x86/generator.h"

#include <bit>
#include <cstddef>
#include <map>

#include "backends/cpu/interpreter/tile_functions.h"
#include "backends/cpu/jit/polynomials.h"
#include "backends/cpu/jit/unrolling.h"
#include "backends/cpu/x86/memory.h"
#include "backends/cpu/x86/packed_pass.h"
#include "backends/cpu/x86/scanner.h"
#include "backends/cpu/x86/vector_math.h"
#include "compiler/tuning.h"

namespace onefold::x86 {
namespace {

using namespace Xbyak::util;  // NOLINT(google-build-using-namespace): the names of the registers
using jit::is_fallback;
using jit::Prefetch;
using Level = Program::Level;
using Xbyak::Reg64;

const Reg64 cursors = rbx;
const Reg64 column = r12;
const Reg64 limit = r13;
const std::array saved_registers{rbx, rbp, r12, r13, r14, r15};
// The first two survive a call.
const std::array pointer_registers{r14, r15, rsi, rdi, r8, r9, r10, r11};

bool is_paired(Stride stride) { return stride == Stride::first_of_pair || stride == Stride::second_of_pair; }

/// Whether its last operand moves its place: it is a gather, or such a store of a recurrence.
bool is_shifted(const Instruction& x) { return x.opcode == Opcode::gather || (x.writes() && x.operands[1] != absent); }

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

  std::size_t generate() {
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

 private:
  /// Where a pass finds the start of an access's row.
  struct Pointer {
    std::optional<Reg64> reg;
    int frame = absent;
  };

  Xbyak::Address tile(std::size_t field) const { return qword[rsp + tile_ + field]; }
  static Xbyak::Address cursor(int slot, std::size_t field) { return qword[cursors + slot * sizeof(Cursor) + field]; }

  DType operand_dtype(const Instruction& instruction) const { return code_[instruction.used().back()].dtype; }

  bool calls_out(const Instruction& x) const {
    return x.opcode == Opcode::compute && !x.is(Primitive::require) && !is_fallback(x) &&
           !is_native(x.primitive, operand_dtype(x));
  }

  /// Whether it has a shift that is the same throughout the block, so that only its pointer moves.
  bool shifts_whole_row(const Instruction& x) const {
    return is_shifted(x) && (block_.level != Level::pass || x.operands[0] < block_.begin);
  }

  void rows() {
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

  /// Whether it is a strip of a few whole vectors, with a register for each pointer that moves.
  bool fits_registers() const {
    const int columns = program_.strip_columns;
    const auto is_plain = [&](const Instruction& x) {
      return !calls_out(x) && x.opcode != Opcode::gather &&
             (!x.has_access() || program_.strides[x.slot] <= Stride::unit);
    };
    return columns > 0 && columns % m_.lanes() == 0 && columns <= jit::usual_unroll_factor * m_.lanes() &&
           std::ranges::count(program_.moves_down, true) <= std::ssize(pointer_registers) &&
           std::ranges::all_of(code_, is_plain);
  }

  /// One loop, in which a turn does a whole row.
  void strip() {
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

  /// One loop, which holds the carries in registers.
  void recurrence() {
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

  /// Readies the pointers of a recurrence, but for shifted ones. Returns the registers of those that move, by slot.
  std::map<int, Reg64> point_at_rows(std::span<const Instruction> row) {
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

  /// If there is a guard, `turn` leaves it in edx.
  void repeat_rows(const Machine::BasicBlock& turn, const std::map<int, Reg64>& pointers) {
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

  void scalar_block(const Program::Block& block) {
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

  /// Readies the pointer that instruction i will use.
  void point(int i, std::optional<Reg64> reg) {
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

  Locator locate(int i) {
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

  void pass(const Program::Block& block) {
    block_ = block;
    const bool calls =
        std::any_of(&code_[block.begin], &code_[block.end - 1] + 1, [&](const auto& x) { return calls_out(x); });
    const int packed_size = packed_lane_size(program_, block);
    // A call empties every register, so it had best take many vectors.
    Width widest{calls ? jit::usual_unroll_factor
                       : jit::unroll_factor(program_, block, last_use_, m_.register_count())};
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

  /// Does as much of the row as it can in packed lanes. Returns what each reduction has joined.
  std::map<int, Vreg> packed_loops(int lane_bytes) {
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

  void prefetch(Width width) {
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

  Machine::BasicBlock body(Extent extent) {
    pairs_.clear();
    for (int i = block_.begin; i < block_.end; ++i) values_[i] = lower(i, extent);
    return m_.take_block();
  }

  void loop(const Machine::BasicBlock& turn, int groups) {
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

  void finish_row(const Machine::BasicBlock& tail) {
    Xbyak::Label done;
    m_.cmp(column, tile(offsetof(Tile, columns)));
    m_.jae(done);
    m_.emit_block(tail);
    m_.L(done);
  }

  Vreg constant(Bits bits, DType dtype) { return m_.constant(dtype == DType::bool_ ? -bits : bits, lane_size(dtype)); }
  Vreg identity(const Instruction& reduce) {
    return constant(identity_of(reduce.reduction, reduce.dtype), reduce.dtype);
  }

  Lanes lower(int i, Extent extent) {
    const Instruction& instruction = code_[i];
    const DType dtype = instruction.dtype;
    switch (instruction.opcode) {
      case Opcode::constant: return {{constant(instruction.bits, dtype)}};
      case Opcode::parameter: {
        const auto where = [this, slot = instruction.slot] {
          m_.mov(rax, tile(offsetof(Tile, parameters)));
          return rax + slot * sizeof(Bits);
        };
        return memory_.load(where, dtype, extent);
      }
      case Opcode::iota:
        return memory_.iota(locate(i), column_stride(i), program_.strides[instruction.slot], dtype, extent);
      case Opcode::load:
      case Opcode::gather: return read(i, extent);
      case Opcode::compute: return compute(instruction, extent);
      case Opcode::reduce: reduce(instruction, accumulators_.at(i), extent); break;
      case Opcode::scan: return scanners_.at(i).advance(values_[instruction.operands[0]], extent.width);
      case Opcode::store: write(i, values_[instruction.operands[0]], extent); break;
      case Opcode::accumulate: {
        const Lanes before = read(i, extent);
        write(i, extent.width.each(dtype, [&](int k) { return join(instruction, before[k], k); }), extent);
        break;
      }
    }
    return {};
  }

  Xbyak::Address column_stride(int i) const { return cursor(code_[i].slot, offsetof(Cursor, column_stride)); }

  Lanes read(int i, Extent extent) {
    const Instruction& instruction = code_[i];
    const bool scattered = instruction.opcode == Opcode::gather && !shifts_whole_row(instruction);
    const Stride stride = program_.strides[instruction.slot];
    if (is_paired(stride) && !extent.is_tail) {
      const int part = stride == Stride::second_of_pair ? 1 : 0;
      const auto [pair, is_new] = pairs_.try_emplace(instruction.slot - part);
      if (is_new) pair->second = memory_.load_pairs(locate(i), part == 1, instruction.dtype, extent.width);
      return pair->second[part];
    }
    if (is_alternate(stride) && !scattered && (!extent.is_tail || m_.is_avx512())) {
      return memory_.load_alternate(locate(i), instruction.dtype, extent);
    }
    if (scattered || is_alternate(stride) || stride == Stride::other) {
      return memory_.load_strided(locate(i), stride == Stride::zero ? std::nullopt : std::optional(column_stride(i)),
                                  scattered ? &values_[instruction.operands[0]] : nullptr, instruction.dtype, extent);
    }
    return memory_.load(locate(i), instruction.dtype, extent);
  }

  void write(int i, const Lanes& value, Extent extent) {
    const Stride stride = program_.strides[code_[i].slot];
    if (is_paired(stride) && !extent.is_tail) {
      if (stride == Stride::first_of_pair)
        memory_.store_pairs(locate(i), value, values_[code_[i + 1].operands[0]], code_[i].dtype, extent.width);
      return;
    }
    if (is_alternate(stride) && m_.is_avx512()) {
      return memory_.store_alternate(locate(i), value, code_[i].dtype, extent);
    }
    if (is_alternate(stride) || stride == Stride::other)
      return memory_.store_strided(locate(i), column_stride(i), value, code_[i].dtype, extent);
    const bool streams = streams_ && stride == Stride::streaming;
    const Instruction& source = code_[code_[i].operands[0]];
    if (is_half(source.dtype) && source.is(Primitive::cast) && code_[i].operands[0] >= block_.begin &&
        code_[source.operands[0]].dtype == DType::float32 && extent.width.fills_vectors_of(source.dtype)) {
      return memory_.store_narrowed(locate(i), values_[source.operands[0]], source.dtype, extent.width, streams);
    }
    memory_.store(locate(i), value, code_[i].dtype, extent, streams);
  }

  /// Joins register k of a reduction's operand to `partial`.
  Vreg join(const Instruction& instruction, Vreg partial, int k) {
    const int term = instruction.operands[0];
    const Instruction& source = code_[term];
    if (instruction.reduction == Reduction::sum && is_floating(source.dtype) && source.is(Primitive::mul) &&
        term >= block_.begin) {
      return arithmetic_.multiply_add(source.dtype, values_[source.operands[0]][k], values_[source.operands[1]][k],
                                      partial);
    }
    if (instruction.reduction == Reduction::sum && source.dtype == DType::float64 && source.is(Primitive::cast) &&
        tuning().widened_sums_use_fma) {
      return arithmetic_.multiply_add(source.dtype, values_[term][k], constant(std::bit_cast<Bits>(1.0), source.dtype),
                                      partial);
    }
    return arithmetic_.apply(combiner_of(instruction.reduction), instruction.dtype, partial, values_[term][k]);
  }

  void reduce(const Instruction& instruction, const Lanes& partials, Extent extent) {
    for (int k = 0; k < extent.width.registers(instruction.dtype); ++k) {
      const Vreg joined = join(instruction, partials[k], k);
      m_.assign(partials[k], extent.is_tail
                                 ? arithmetic_.select(memory_.tail_mask(instruction.dtype)[k], joined, partials[k])
                                 : joined);
    }
  }

  Lanes compute(const Instruction& instruction, Extent extent) {
    if (std::optional<Lanes> shorter = compute_with_operands(instruction, extent)) return *std::move(shorter);
    std::vector<Lanes> operands;
    operands.reserve(instruction.used().size());
    SmallVector<DType, 3> dtypes;
    for (const int operand : instruction.used()) {
      operands.push_back(values_[operand]);
      dtypes.push_back(code_[operand].dtype);
    }
    if (instruction.is(Primitive::require)) return require(instruction, operands[0], operands[1], extent);
    const DType dtype = instruction.dtype;
    if (!calls_out(instruction) && !is_fallback(instruction))
      return arithmetic_.compute(instruction.primitive, dtypes.back(), dtype, operands, extent.width);
    TileFunction function = vector_math(instruction.primitive, dtype);
    if (is_fallback(instruction)) {
      if (function == nullptr) function = tile_function(instruction.primitive, dtype, dtype);
      return memory_.call_if_any(operands.back(), function, std::span(operands).first(operands.size() - 1), dtypes,
                                 dtype, extent);
    }
    if (function == nullptr) function = tile_function(instruction, code_);
    return memory_.call(function, operands, dtypes, dtype, extent);
  }

  Lanes require(const Instruction& instruction, const Lanes& value, const Lanes& holds, Extent extent) {
    const DType dtype = instruction.dtype;
    const Lanes mask = arithmetic_.mask_for(dtype, holds, extent.width);
    const auto fault = [this, slot = instruction.slot] {
      m_.mov(rax, tile(offsetof(Tile, faults)));
      return rax + slot * sizeof(Fault);
    };
    memory_.note_first_failure(fault, value, mask, dtype, extent);
    return extent.width.each(dtype,
                             [&](int k) { return arithmetic_.apply(Primitive::bit_and, dtype, value[k], mask[k]); });
  }

  /// Where one machine instruction does the work of this one and that of an operand.
  std::optional<Lanes> compute_with_operands(const Instruction& instruction, Extent extent) {
    const DType dtype = instruction.dtype;
    const auto [a, b, c] = instruction.operands;
    const Width width = extent.width;
    if (instruction.is(Primitive::fma)) {
      const auto is_negation = [&](int x) { return x >= block_.begin && code_[x].is(Primitive::neg); };
      const auto plain = [&](int x) -> const Lanes& { return values_[is_negation(x) ? code_[x].operands[0] : x]; };
      return width.each(dtype, [&, a = a, b = b, c = c](int k) {
        return arithmetic_.multiply_add(dtype, plain(a)[k], plain(b)[k], plain(c)[k], is_negation(a) != is_negation(b),
                                        is_negation(c));
      });
    }
    if (instruction.is(Primitive::cast) && a >= block_.begin && program_.is_dense_load(code_[a]) && !extent.is_tail &&
        ((code_[a].dtype == DType::float32 && dtype == DType::float64) ||
         (code_[a].dtype == DType::float16 && dtype == DType::float32))) {
      return memory_.load_widened(locate(a), dtype, width);
    }
    // The only constants are those of the polynomials, and the bounds of a strip. None is NaN.
    if (b == absent || code_[b].opcode != Opcode::constant) return std::nullopt;
    const Lanes& x = values_[a];
    if (dtype == DType::int32 && (instruction.is(Primitive::shl) || instruction.is(Primitive::shr))) {
      const auto count = static_cast<int>(code_[b].bits);
      return width.each(dtype, [&](int k) { return arithmetic_.shift(instruction.primitive, x[k], count); });
    }
    if (is_floating(dtype) && (instruction.is(Primitive::min) || instruction.is(Primitive::max))) {
      const Vreg bound = values_[b][0];
      return width.each(dtype, [&](int k) { return arithmetic_.clamp(instruction.primitive, dtype, x[k], bound); });
    }
    return std::nullopt;
  }

  const std::vector<Instruction>& code_;
  const Program& program_;
  bool streams_;
  std::vector<Prefetch> prefetches_;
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

}  // namespace

std::size_t generate(const Program& program, Isa isa, std::span<std::byte> buffer) {
  try {
    return Generator(program, isa, buffer).generate();
  } catch (const Xbyak::Error& error) {
    if (error != Xbyak::ERR_CODE_IS_TOO_BIG) throw;
    return 0;
  }
}

}  // namespace onefold::x86
