#include <map>

#include "compiler/ir/verify_support.h"

namespace onefold {
namespace {

DType computed_dtype(const Instruction& x, std::span<const Instruction> code) {
  expect(static_cast<int>(x.primitive) < primitive_count && is_elementwise(x.primitive), "it is not elementwise");
  SmallVector<ValueType, 3> types;
  for (const int operand : x.used()) types.push_back({code[operand].dtype});
  // Only the casts read these, and an instruction has its target as its dtype.
  const std::int64_t attributes[] = {static_cast<int>(x.dtype), static_cast<int>(CastMode::exact)};
  return infer_type(x.primitive, types, attributes).dtype;
}

/// What holds in kernels and programs alike.
void verify_instruction(std::span<const Instruction> code, int number, std::span<const Access> accesses, int rank) {
  const Instruction& x = code[number];
  for (const int operand : x.used()) {
    expect(operand >= 0 && operand < number, "it uses v", operand, ", which is not defined before it");
    expect(!code[operand].writes(), "it uses v", operand, ", which has no value");
  }
  expect(!is_complex(x.dtype), "it is still complex");
  if (x.has_access()) {
    expect(x.slot >= 0 && x.slot < std::ssize(accesses), "there is no access ", x.slot);
    expect(accesses[x.slot].strides.size() == rank, "its access needs a stride for each axis");
    expect((accesses[x.slot].buffer == Access::no_buffer) == (x.opcode == Opcode::iota),
           "an iota, and nothing else, has no buffer");
  }
  const auto expect_operands = [&](int count) {
    expect(std::ssize(x.used()) == count, "it has ", x.used().size(), " operands, but takes ", count);
  };
  const auto expect_dtype = [&](DType wanted) {
    expect(x.dtype == wanted, "its dtype is ", x.dtype, ", but must be ", wanted);
  };
  switch (x.opcode) {
    case Opcode::constant:
    case Opcode::parameter:
    case Opcode::load: return expect_operands(0);
    case Opcode::iota: expect_operands(0); return expect_dtype(x.dtype == DType::int32 ? DType::int32 : DType::int64);
    case Opcode::gather:
      expect_operands(1);
      return expect(code[x.operands[0]].dtype == DType::int64, "its index must be int64");
    case Opcode::compute: return expect_dtype(computed_dtype(x, code));
    case Opcode::reduce:
    case Opcode::scan:
    case Opcode::store:
    case Opcode::accumulate: expect_operands(1); return expect_dtype(code[x.operands[0]].dtype);
  }
}

/// A bit for each axis that is longer than 1, and whose entry in `values` is not 0.
unsigned axes_with(const Dims& values, const Dims& extents) {
  unsigned axes = 0;
  for (int axis = 0; axis < extents.size(); ++axis) axes |= values[axis] != 0 && extents[axis] > 1 ? 1U << axis : 0;
  return axes;
}

void verify_block(const Launch& launch, const Program::Block& block, std::vector<bool>& outlives_block) {
  const std::vector<Instruction>& code = launch.program.code;
  const bool is_pass = block.level == Program::Level::pass;
  for (int i = block.begin; i < block.end; ++i) {
    const Instruction& x = code[i];
    const auto verify = [&] {
      verify_instruction(code, i, launch.accesses, launch.extents.size());
      expect(x.opcode != Opcode::parameter || (x.slot >= 0 && x.slot < std::ssize(launch.parameters)),
             "there is no parameter ", x.slot);
      const bool joins = x.opcode == Opcode::reduce || x.opcode == Opcode::scan;
      expect(is_pass || (!joins && (!x.has_access() || launch.accesses[x.slot].strides.back() == 0)),
             "it goes along the row, but is not in a pass");
      for (const int operand : x.used()) {
        const bool is_ready = operand < block.begin ? outlives_block[operand] : code[operand].opcode != Opcode::reduce;
        expect(is_ready, "v", operand, " cannot be had in this block");
      }
    };
    within(verify, 'v', i);
    outlives_block.push_back(!is_pass || x.opcode == Opcode::reduce);
  }
}

}  // namespace

void verify_kernel(const Kernel& kernel) {
  const int rank = kernel.extents.size();
  expect(kernel.reduced.size() == rank && std::ranges::all_of(kernel.extents, [](std::int64_t n) { return n > 0; }),
         "its domain is ", kernel.extents, ", with reduced axes ", kernel.reduced);
  expect(kernel.has_sound_scans(), "it scans several axes, or scans a scan, or reduces too");
  std::vector<unsigned> varies;  // for each value, along which axes
  for (const Instruction& x : kernel.code) {
    const auto number = static_cast<int>(varies.size());
    const auto verify = [&] {
      verify_instruction(kernel.code, number, kernel.accesses, rank);
      expect(x.opcode != Opcode::parameter, "only a program has parameters");
      expect(!x.is(Primitive::require) || (x.slot >= 0 && x.slot < std::ssize(kernel.checks)), "there is no check ",
             x.slot);
      unsigned of_operands = 0;
      for (const int operand : x.used()) of_operands |= varies[operand];
      if (x.opcode == Opcode::reduce) of_operands &= ~axes_with(kernel.reduced, kernel.extents);
      if (x.opcode == Opcode::scan) of_operands |= axes_with(kernel.reduced, kernel.extents);
      const unsigned of_access = x.has_access() ? axes_with(kernel.accesses[x.slot].strides, kernel.extents) : 0;
      expect(x.opcode != Opcode::store || (of_operands & ~of_access) == 0, "it stores several values to one place");
      varies.push_back(of_operands | of_access);
    };
    within(verify, 'v', number);
  }
}

void verify_program(const Launch& launch) {
  const Program& program = launch.program;
  expect(launch.extents.size() >= 2 && program.strides.size() == launch.accesses.size(),
         "a launch needs rows, columns, and a kind of stride for each access");
  std::vector<bool> outlives_block;
  for (const Program::Block& block : program.blocks) {
    expect(
        block.begin == std::ssize(outlives_block) && block.begin <= block.end && block.end <= std::ssize(program.code),
        "the blocks must follow one another");
    expect((block.level == Program::Level::once) == (&block == program.blocks.data()),
           "the first block, and no other, runs once");
    verify_block(launch, block, outlives_block);
  }
  expect(outlives_block.size() == program.code.size(), "v", outlives_block.size(), " is in no block");
}

void verify_launches(std::span<const Launch> launches, const Kernel& kernel, std::int64_t workspace_bytes) {
  std::map<int, ByteRange> allowed{{Launch::workspace, {0, workspace_bytes}}};
  for (const Instruction& x : kernel.code) {
    if (!x.reads() && !x.writes()) continue;
    const Access& access = kernel.accesses[x.slot];
    const auto range =
        ByteRange::of({kernel.extents, access.strides, access.offset}, size_of(x.dtype), size_of(x.dtype));
    ByteRange& all = allowed.try_emplace(access.buffer, range).first->second;
    all = {std::min(all.begin, range.begin), std::max(all.end, range.end)};
  }
  for (const Launch& launch : launches) {
    allowed[Launch::row_scratch] = {0, launch.scratch_bytes};
    Dims tile = Dims::filled(launch.extents.size(), 1);  // the scratch starts afresh for each
    tile[tile.size() - 2] = launch.tile_rows;
    tile.back() = launch.tile_columns;
    const auto verify = [&](const Access& access, std::int64_t bytes) {
      const Dims& extents = access.buffer == Launch::row_scratch ? tile : launch.extents;
      ByteRange::of({extents, access.strides, access.offset}, 1, bytes)
          .expect_inside(allowed[access.buffer],
                         access.buffer < 0 ? "its own memory" : "the kernel's part of a buffer");
    };
    for (const Instruction& x : launch.program.code) {
      if (x.reads() || x.writes()) verify(launch.accesses[x.slot], size_of(x.dtype));
    }
    for (const Launch::Transposed& x : launch.transposed)
      verify(x.memory, std::max<std::int64_t>(x.run, 1) * x.element_bytes);
  }
}

}  // namespace onefold
