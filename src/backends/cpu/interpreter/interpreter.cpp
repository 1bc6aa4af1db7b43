#include "backends/cpu/interpreter/interpreter.h"

#include "backends/cpu/interpreter/scan_functions.h"
#include "backends/cpu/interpreter/tile_functions.h"
#include "core/per_thread.h"

namespace onefold {
namespace {

using Level = Program::Level;

constexpr std::int64_t lanes = 256;
constexpr std::int64_t register_bytes = lanes * sizeof(Bits);

class Interpreter final : public Routine {
 public:
  Interpreter(const Program& program, MathLibrary math)
      : blocks_(program.blocks), access_count_(program.strides.size()), guard_(program.guard) {
    for (const Instruction& instruction : program.code) {
      Operation& operation = operations_.emplace_back(Operation{instruction});
      operation.fill = fill_function(instruction.dtype);
      if (instruction.opcode == Opcode::iota) operation.function = iota_function(instruction.dtype);
      if (instruction.opcode == Opcode::compute) {
        operation.is_arithmetic = !instruction.is(Primitive::require);
        if (math != nullptr) operation.function = math(instruction.primitive, instruction.dtype);
        if (operation.function == nullptr) operation.function = tile_function(instruction, program.code);
      }
      if (instruction.opcode == Opcode::scan)
        operation.function = scan_function(instruction.reduction, instruction.dtype);
      if (instruction.opcode == Opcode::reduce || instruction.opcode == Opcode::accumulate) {
        operation.function = tile_function(combiner_of(instruction.reduction), instruction.dtype, instruction.dtype);
        operation.instruction.bits = identity_of(instruction.reduction, instruction.dtype);
      }
    }
    assign_registers();
    find_direct_loads(program);
  }

  void run(const Tile& tile) const override {
    auto& [registers, values] = per_thread<Workbench>();
    if (registers.capacity() < register_count_ * register_bytes)
      registers = Allocation(register_count_ * register_bytes);
    values.assign(1, nullptr);
    for (const Operation& operation : operations_) values.push_back(registers.data() + operation.result);
    const Context context{tile, registers.data(), values.data() - absent, std::min(lanes, tile.columns)};
    run_scalar(blocks_[0], context);
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      for (const Program::Block& block : std::span(blocks_).subspan(1)) {
        block.level == Level::row ? run_scalar(block, context) : run_pass(block, context);
      }
      for (Cursor& cursor : std::span(tile.cursors, access_count_)) cursor.address += cursor.row_stride;
      if (guard_ != absent && !*reinterpret_cast<const bool*>(tile.cursors[guard_].address)) return;
    }
  }

 private:
  struct Operation {
    Instruction instruction;
    TileFunction function = nullptr;
    TileFunction fill = nullptr;
    std::int64_t result = 0;     ///< An offset among the registers.
    std::int64_t carry = 0;      ///< The register in which a scan keeps its total so far.
    bool is_arithmetic = false;  ///< It is just `function` of its operands.
    bool spreads = false;        ///< It has one value, which a pass needs in every lane.
    bool is_direct = false;      ///< A load whose users read whole runs of lanes from memory, with no copy.
  };

  struct Workbench {
    Allocation registers;
    std::vector<std::byte*> values;
  };

  struct Context {
    const Tile& tile;
    std::byte* registers;
    std::byte** values;  ///< Where each operation's lanes are now. At `absent` it holds null.
    std::int64_t width;  ///< The most lanes that are used.
  };

  /// Values within a pass share registers, so that a long kernel stays in the first-level cache.
  void assign_registers() {
    std::vector<int> last_use(operations_.size(), absent);
    for (int i = 0; i < std::ssize(operations_); ++i) {
      for (const int operand : operations_[i].instruction.used()) last_use[operand] = i;
    }
    std::vector<std::int64_t> free;
    for (const auto [level, begin, end] : blocks_) {
      const auto is_local = [&, level = level, begin = begin](int i) {
        return level == Level::pass && i >= begin && operations_[i].instruction.opcode != Opcode::reduce;
      };
      for (int i = begin; i < end; ++i) {
        Operation& operation = operations_[i];
        if (is_local(i) && !free.empty()) {
          operation.result = free.back();
          free.pop_back();
        } else {
          operation.result = static_cast<std::int64_t>(register_count_++) * register_bytes;
        }
        if (operation.instruction.opcode == Opcode::scan)
          operation.carry = static_cast<std::int64_t>(register_count_++) * register_bytes;
        for (const int operand : operation.instruction.used()) {
          if (level == Level::pass && !is_local(operand)) operations_[operand].spreads = true;
          if (is_local(operand) && last_use[operand] == i) find_or_append(free, operations_[operand].result);
        }
        if (is_local(i) && last_use[i] == absent) free.push_back(operation.result);
      }
    }
  }

  /// Its users must come before the pass writes, since an output may take the place of an input.
  void find_direct_loads(const Program& program) {
    for (const auto [level, begin, end] : blocks_) {
      bool has_written = false;
      for (int i = begin; level == Level::pass && i < end; ++i) {
        const Instruction& x = program.code[i];
        has_written |= x.writes();
        operations_[i].is_direct = program.is_dense_load(x) && x.dtype != DType::bool_;
        for (const int operand : x.used()) operations_[operand].is_direct &= !has_written;
      }
    }
  }

  static void fill(const Operation& operation, std::byte* to, const void* value, std::int64_t count) {
    operation.fill(to, value, nullptr, nullptr, count);
  }

  void spread(int i, const Context& context) const {
    if (operations_[i].spreads) fill(operations_[i], context.values[i], context.values[i], context.width);
  }

  void run_scalar(const Program::Block& block, const Context& context) const {
    for (int i = block.begin; i < block.end; ++i) {
      execute(i, context, 0, 1);
      spread(i, context);
    }
  }

  void run_pass(const Program::Block& block, const Context& context) const {
    for (int i = block.begin; i < block.end; ++i) {
      const Instruction& instruction = operations_[i].instruction;
      if (instruction.opcode == Opcode::reduce)
        fill(operations_[i], context.values[i], &instruction.bits, context.width);
    }
    for (std::int64_t column = 0; column < context.tile.columns; column += lanes) {
      const std::int64_t count = std::min(lanes, context.tile.columns - column);
      for (int i = block.begin; i < block.end; ++i) execute(i, context, column, count);
    }
    for (int i = block.begin; i < block.end; ++i) {
      const Operation& operation = operations_[i];
      if (operation.instruction.opcode != Opcode::reduce) continue;
      std::byte* partials = context.values[i];
      for (std::int64_t count = context.width; count > 1; count -= count / 2) {
        operation.function(partials, partials, partials + (count - count / 2) * size_of(operation.instruction.dtype),
                           nullptr, count / 2);
      }
      spread(i, context);
    }
  }

  /// Arithmetic is most of the work, so it takes the shortest way.
  [[gnu::always_inline]] void execute(int i, const Context& context, std::int64_t column, std::int64_t count) const {
    const Operation& operation = operations_[i];
    if (operation.is_arithmetic) {
      const auto [a, b, c] = operation.instruction.operands;
      operation.function(context.values[i], context.values[a], context.values[b], context.values[c], count);
    } else {
      execute_other(i, context, column, count);
    }
  }

  void execute_other(int i, const Context& context, std::int64_t column, std::int64_t count) const {
    const Operation& operation = operations_[i];
    const Instruction& instruction = operation.instruction;
    std::byte* const result = context.registers + operation.result;
    const auto operand = [&](int k) { return context.values[instruction.operands[k]]; };
    if (instruction.opcode == Opcode::reduce) return operation.function(result, result, operand(0), nullptr, count);
    const DType dtype = instruction.dtype;
    const int size = size_of(dtype);
    const Cursor cursor = instruction.has_access() ? context.tile.cursors[instruction.slot] : Cursor{};
    const std::int64_t stride = cursor.column_stride;
    const std::intptr_t address = cursor.address + column * stride;
    auto* memory = reinterpret_cast<std::byte*>(address);
    switch (instruction.opcode) {
      case Opcode::constant: return fill(operation, result, &instruction.bits, count);
      case Opcode::parameter: return fill(operation, result, context.tile.parameters + instruction.slot, count);
      case Opcode::iota: return operation.function(result, &address, &stride, nullptr, count);
      case Opcode::load:
        context.values[i] = operation.is_direct && count == lanes ? memory : result;
        if (context.values[i] == result) copy_elements(result, size, memory, stride, count, dtype);
        break;
      case Opcode::gather:
        visit_width(dtype, [&]<class T>(std::type_identity<T>) {
          const auto* shifts = reinterpret_cast<const std::int64_t*>(operand(0));
          for (std::int64_t k = 0; k < count; ++k)
            reinterpret_cast<T*>(result)[k] = reinterpret_cast<const T*>(memory + k * stride)[shifts[k]];
        });
        break;
      case Opcode::compute:
        return operation.function(result, operand(0), operand(1), context.tile.faults + instruction.slot, count);
      case Opcode::reduce: return;
      case Opcode::scan: {
        std::byte* const carry = context.registers + operation.carry;
        return operation.function(result, operand(0), column > 0 ? carry : nullptr, carry, count);
      }
      case Opcode::store:
        if (operand(1) != nullptr)
          memory += size * *reinterpret_cast<const std::int64_t*>(operand(1));  // a recurrence's
        return copy_elements(memory, stride, operand(0), size, count, dtype);
      case Opcode::accumulate:
        if (stride == size) return operation.function(memory, memory, operand(0), nullptr, count);
        copy_elements(result, size, memory, stride, count, dtype);
        operation.function(result, result, operand(0), nullptr, count);
        return copy_elements(memory, stride, result, size, count, dtype);
    }
    // A borrowed bool may hold any byte.
    if (dtype == DType::bool_) converter(DType::uint8, dtype)(result, result, nullptr, nullptr, count);
  }

  std::vector<Program::Block> blocks_;
  std::size_t access_count_;
  int guard_;
  std::vector<Operation> operations_;
  std::size_t register_count_ = 0;
};

}  // namespace

std::shared_ptr<const Routine> interpret(const Program& program, MathLibrary math) {
  return std::make_shared<const Interpreter>(program, math);
}

}  // namespace onefold
