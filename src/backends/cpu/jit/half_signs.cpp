#include "backends/cpu/jit/half_signs.h"

#include "backends/cpu/jit/terms.h"

namespace onefold::jit {
namespace {

using namespace terms;  // NOLINT(google-build-using-namespace): the operators of formulas

bool changes_sign(const Instruction& x) {
  return x.is(Primitive::neg) || x.is(Primitive::abs) || x.is(Primitive::copysign);
}

/// Whether the instruction rounds to a half type what has only changed its sign since it was widened from that.
bool is_round_trip(const Instruction& x, std::span<const Instruction> code) {
  if (!x.is(Primitive::cast) || !is_half(x.dtype) || !changes_sign(code[x.operands[0]])) return false;
  return std::ranges::all_of(code[x.operands[0]].used(), [&](int operand) {
    return code[operand].is(Primitive::cast) && code[code[operand].operands[0]].dtype == x.dtype;
  });
}

/// For each instruction, whether a store or a check still depends on it once the round trips are gone.
std::vector<bool> find_needed(std::span<const Instruction> code) {
  std::vector<bool> needed(code.size());
  for (int i = static_cast<int>(code.size()) - 1; i >= 0; --i) {
    const Instruction& x = code[i];
    needed[i] = needed[i] || x.writes() || x.is(Primitive::require);
    if (!needed[i]) continue;
    const bool skips = is_round_trip(x, code);
    for (const int operand : (skips ? code[x.operands[0]] : x).used())
      needed[skips ? code[operand].operands[0] : operand] = true;
  }
  return needed;
}

Term with_changed_sign(Primitive change, Term a, Term b) {
  constexpr int sign = 0x8000;
  if (change == Primitive::neg) return a ^ sign;
  return change == Primitive::abs ? a & (sign - 1) : (a & (sign - 1)) | (b & sign);
}

}  // namespace

Program change_half_signs_in_place(const Program& program) {
  const std::vector<Instruction>& code = program.code;
  if (std::ranges::none_of(code, [&](const Instruction& x) { return is_round_trip(x, code); })) return program;
  const std::vector<bool> needed = find_needed(code);
  Writer writer(program, false);
  std::vector<int> numbers(code.size());
  const auto bits_before = [&](int cast) {
    return apply(Primitive::bitcast, {{writer, numbers[code[cast].operands[0]]}}, DType::uint16);
  };
  for (int block = 0; block < std::ssize(program.blocks); ++block) {
    writer.enter(block);
    for (int i = program.blocks[block].begin; i < program.blocks[block].end; ++i) {
      if (!needed[i]) continue;
      if (!is_round_trip(code[i], code)) {
        numbers[i] = writer.copy(code[i].renumbered(numbers));
        continue;
      }
      const Instruction& change = code[code[i].operands[0]];
      const Term bits =
          with_changed_sign(change.primitive, bits_before(change.used().front()), bits_before(change.used().back()));
      numbers[i] = apply(Primitive::bitcast, {bits}, code[i].dtype).value;
    }
  }
  return writer.finish(program);
}

}  // namespace onefold::jit
