#include "compiler/ir/program.h"

#include <sstream>

namespace onefold {

Key Program::key() const {
  Key key{std::ssize(code), std::ssize(blocks)};
  key.reserve(2 + 4 * code.size() + 2 * blocks.size() + strides.size());
  for (const Instruction& x : code) {
    const auto both = [](int high, int low) { return std::int64_t{high} << 32 | static_cast<std::uint32_t>(low); };
    const int kind = static_cast<int>(x.opcode) | static_cast<int>(x.dtype) << 8 | static_cast<int>(x.primitive) << 16 |
                     static_cast<int>(x.reduction) << 24;
    key.insert(key.end(), {both(kind, x.slot), both(x.operands[0], x.operands[1]), both(x.decays, x.operands[2]),
                           static_cast<std::int64_t>(x.bits)});
  }
  for (const Block& block : blocks) key.insert(key.end(), {static_cast<int>(block.level), block.end});
  for (const Stride stride : strides) key.push_back(static_cast<int>(stride));
  key.insert(key.end(), {unrolls_far ? 1 : 0, prefetches_pairs ? 1 : 0, strip_columns, is_recurrence ? 1 : 0, guard});
  for (const bool moves : moves_down) key.push_back(moves ? 1 : 0);
  return key;
}

std::string to_string(const Launch& launch, const BufferNamer& buffer_name) {
  const auto access_text = [&](Access access, int size) {
    auto& [buffer, offset, strides] = access;
    for (std::int64_t& stride : strides) stride /= size;
    const std::string name = buffer >= 0 ? buffer_name(buffer) : std::array{"index", "partial", "scratch"}[-1 - buffer];
    return text(name, offset == 0 ? "" : text('+', offset / size), strides);
  };
  const auto slot_text = [&](const Instruction& instruction) -> std::string {
    if (instruction.opcode == Opcode::parameter)
      return format_element(launch.parameters[instruction.slot], instruction.dtype);
    if (!instruction.has_access()) return "";
    const Access& access = launch.accesses[instruction.slot];
    return access_text(access, access.buffer == Access::no_buffer ? 1 : size_of(instruction.dtype));
  };
  std::ostringstream out;
  out << "over " << launch.extents << ":\n";
  for (const Launch::Transposed& x : launch.transposed) {
    out << "  " << access_text(x.memory, x.element_bytes) << " is transposed " << (x.is_store ? "from" : "to")
        << " scratch+" << x.copy_offset / x.element_bytes << '\n';
  }
  bool in_rows = false;
  for (const auto [level, begin, end] : launch.program.blocks) {
    if (level != Program::Level::once && !std::exchange(in_rows, true)) out << "  for each row:\n";
    if (level == Program::Level::pass) out << "    for each column:\n";
    for (int i = begin; i < end; ++i) {
      const Instruction& instruction = launch.program.code[i];
      out << std::string(2 + 2 * static_cast<int>(level), ' ') << describe(instruction, i, slot_text(instruction))
          << '\n';
    }
  }
  return out.str();
}

}  // namespace onefold
