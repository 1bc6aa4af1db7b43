#include "backends/cpu/interpreter/interpreter.h"

#include "backends/cpu/interpreter/tile_functions.h"

namespace onefold {
namespace {

using Level = Program::Level;

constexpr std::int64_t lanes = 256;
constexpr std::int64_t register_bytes = lanes * sizeof(Bits);

class Interpreter final : public Routine {
 public:
  Interpreter(const Program& program, MathLibrary math)
      : blocks_(program.blocks), access_count_(program.strides.size()) {
    for (const Instruction& instruction : program.code) {
      Operation& operation = operations_.emplace_back(Operation{instruction});
      if (instruction.opcode == Opcode::compute) {
        if (math != nullptr) operation.function = math(instruction.primitive, instruction.dtype);
        if (operation.function == nullptr) operation.function = tile_function(instruction, program.code);
      }
      if (instruction.opcode == Opcode::reduce || instruction.opcode == Opcode::accumulate) {
        operation.function = tile_function(combiner_of(instruction.reduction), instruction.dtype, instruction.dtype);
        operation.instruction.bits = identity_of(instruction.reduction, instruction.dtype);
      }
    }
    assign_registers();
    find_direct_loads(program);
  }

  void run(const Tile& tile) const override {
    thread_local Allocation thread_registers;
    if (thread_registers.capacity() < register_count_ * register_bytes)
      thread_registers = Allocation(register_count_ * register_bytes);
    const Context context{tile, thread_registers.data(), std::min(lanes, tile.columns)};
    run_scalar(blocks_[0], context);
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      for (const Program::Block& block : std::span(blocks_).subspan(1)) {
        block.level == Level::row ? run_scalar(block, context) : run_pass(block, context);
      }
      for (Cursor& cursor : std::span(tile.cursors, access_count_)) cursor.address += cursor.row_stride;
    }
  }

 private:
  struct Operation {
    Instruction instruction;
    TileFunction function = nullptr;
    std::int64_t result = 0;  ///< Offsets among the registers.
    std::array<std::int64_t, 3> operands{};
    bool spreads = false;    ///< It has one value, which a pass needs in every lane.
    bool is_direct = false;  ///< A load whose users read whole runs of lanes from memory, with no copy.
  };

  struct Context {
    const Tile& tile;
    std::byte* registers;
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
        for (std::size_t k = 0; k < operation.instruction.used().size(); ++k) {
          const int operand = operation.instruction.operands[k];
          operation.operands[k] = operations_[operand].result;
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
        operations_[i].is_direct =
            x.opcode == Opcode::load && x.dtype != DType::bool_ && program.strides[x.slot] == Stride::unit;
        for (const int operand : x.used()) operations_[operand].is_direct &= !has_written;
      }
    }
  }

  static void fill(std::byte* to, const void* value, std::int64_t count, DType dtype) {
    copy_elements(to, size_of(dtype), value, 0, count, dtype);
  }

  static void spread(const Operation& operation, const Context& context) {
    std::byte* value = context.registers + operation.result;
    const DType dtype = operation.instruction.dtype;
    if (operation.spreads) fill(value + size_of(dtype), value, context.width - 1, dtype);
  }

  void run_scalar(const Program::Block& block, const Context& context) const {
    for (int i = block.begin; i < block.end; ++i) {
      execute(operations_[i], context, 0, 1);
      spread(operations_[i], context);
    }
  }

  void run_pass(const Program::Block& block, const Context& context) const {
    const std::span<const Operation> operations(operations_.begin() + block.begin, operations_.begin() + block.end);
    for (const Operation& operation : operations) {
      const Instruction& instruction = operation.instruction;
      if (instruction.opcode == Opcode::reduce)
        fill(context.registers + operation.result, &instruction.bits, context.width, instruction.dtype);
    }
    for (std::int64_t column = 0; column < context.tile.columns; column += lanes) {
      for (const Operation& operation : operations)
        execute(operation, context, column, std::min(lanes, context.tile.columns - column));
    }
    for (const Operation& operation : operations) {
      if (operation.instruction.opcode != Opcode::reduce) continue;
      std::byte* partials = context.registers + operation.result;
      for (std::int64_t count = context.width; count > 1; count -= count / 2) {
        operation.function(partials, partials, partials + (count - count / 2) * size_of(operation.instruction.dtype),
                           nullptr, count / 2);
      }
      spread(operation, context);
    }
  }

  void execute(const Operation& operation, const Context& context, std::int64_t column, std::int64_t count) const {
    const bool is_whole = count == lanes;
    if (operation.is_direct && is_whole) return;
    const Instruction& instruction = operation.instruction;
    const DType dtype = instruction.dtype;
    const int size = size_of(dtype);
    std::byte* result = context.registers + operation.result;
    const auto operand = [&](int k) -> const std::byte* {
      const int source = instruction.operands[k];
      if (source == absent || !is_whole || !operations_[source].is_direct)
        return context.registers + operation.operands[k];
      const Cursor& from = context.tile.cursors[operations_[source].instruction.slot];
      return reinterpret_cast<const std::byte*>(from.address + column * from.column_stride);
    };
    const Cursor cursor = instruction.has_access() ? context.tile.cursors[instruction.slot] : Cursor{};
    const std::int64_t stride = cursor.column_stride;
    const std::intptr_t address = cursor.address + column * stride;
    auto* memory = reinterpret_cast<std::byte*>(address);
    switch (instruction.opcode) {
      case Opcode::constant: return fill(result, &instruction.bits, count, dtype);
      case Opcode::parameter: return fill(result, context.tile.parameters + instruction.slot, count, dtype);
      case Opcode::iota:
        return visit_width(dtype, [&]<class T>(std::type_identity<T>) {
          T* const indices = reinterpret_cast<T*>(result);
          const auto first = static_cast<T>(address);
          const auto step = static_cast<T>(stride);
          const auto length = static_cast<int>(count);
#pragma omp simd
          for (int i = 0; i < length; ++i) indices[i] = static_cast<T>(first + static_cast<T>(i) * step);
        });
      case Opcode::load: copy_elements(result, size, memory, stride, count, dtype); break;
      case Opcode::gather:
        visit_width(dtype, [&]<class T>(std::type_identity<T>) {
          const auto* shifts = reinterpret_cast<const std::int64_t*>(operand(0));
          for (std::int64_t i = 0; i < count; ++i)
            reinterpret_cast<T*>(result)[i] = reinterpret_cast<const T*>(memory + i * stride)[shifts[i]];
        });
        break;
      case Opcode::compute: {
        const void* third = instruction.is(Primitive::require)
                                ? static_cast<const void*>(context.tile.faults + instruction.slot)
                                : operand(2);
        return operation.function(result, operand(0), operand(1), third, count);
      }
      case Opcode::reduce: return operation.function(result, result, operand(0), nullptr, count);
      case Opcode::store: return copy_elements(memory, stride, operand(0), size, count, dtype);
      case Opcode::accumulate:
        copy_elements(result, size, memory, stride, count, dtype);
        operation.function(result, result, operand(0), nullptr, count);
        return copy_elements(memory, stride, result, size, count, dtype);
    }
    // A borrowed bool may hold any byte.
    if (dtype == DType::bool_) converter(DType::uint8, dtype)(result, result, nullptr, nullptr, count);
  }

  std::vector<Program::Block> blocks_;
  std::size_t access_count_;
  std::vector<Operation> operations_;
  std::size_t register_count_ = 0;
};

}  // namespace

std::shared_ptr<const Routine> interpret(const Program& program, MathLibrary math) {
  return std::make_shared<const Interpreter>(program, math);
}

}  // namespace onefold
