#include "backends/cpu/jit/unrolling.h"

namespace onefold::jit {
namespace {

constexpr int long_chain = 16;

/// Narrower values are widened to 32 bits, so only 64-bit ones take two registers.
int registers_for(const Instruction& x) { return size_of(x.dtype) == 8 ? 2 : 1; }

/// The length of the longest chain of instructions in the pass, each of which waits for the one before.
int chain_length(const Program& program, const Program::Block& pass) {
  std::vector<int> depth(pass.end);
  for (int i = pass.begin; i < pass.end; ++i) {
    for (const int operand : program.code[i].used()) depth[i] = std::max(depth[i], depth[operand] + 1);
  }
  return std::ranges::max(depth);
}

/// The processor cannot look past a long dependency chain to the next turn of the loop. Four chains side by side are
/// worth some spills, and the longer they are, the more.
int least_unroll_factor(const Program& program, const Program::Block& pass, int most_live, int registers) {
  constexpr int steps_per_spill = 10;  // of each register
  const int length = chain_length(program, pass);
  if (length < long_chain) return 1;
  const auto is_wide = [](const Instruction& x) { return registers_for(x) == 2; };
  const auto body = std::span(program.code).subspan(pass.begin, pass.end - pass.begin);
  int factor = 2 * std::ranges::count_if(body, is_wide) > std::ssize(body) ? 2 : 4;
  while (factor > 1 && factor * most_live * steps_per_spill > registers * length) factor /= 2;
  return factor;
}

}  // namespace

int unroll_factor(const Program& program, const Program::Block& pass, std::span<const int> last_use, int registers) {
  int live = 0;
  int most_live = 0;
  int accumulators = 0;
  for (int i = pass.begin; i < pass.end; ++i) {
    const Instruction& instruction = program.code[i];
    if (instruction.opcode == Opcode::reduce) accumulators += registers_for(instruction);
    if (instruction.opcode != Opcode::reduce && !instruction.writes()) live += registers_for(instruction);
    NodeList dying;
    for (const int operand : instruction.used()) {
      if (operand >= pass.begin && last_use[operand] == i && std::ranges::count(dying, operand) == 0)
        dying.push_back(operand);
    }
    for (const int operand : dying) live -= registers_for(program.code[operand]);
    most_live = std::max(most_live, live);
  }
  const int least = least_unroll_factor(program, pass, most_live, registers);
  int factor = usual_unroll_factor;
  if (program.unrolls_far && chain_length(program, pass) >= long_chain &&
      2 * factor * (most_live + accumulators) <= 3 * registers / 2)
    return 2 * factor;
  while (factor > least && factor * (most_live + accumulators) > registers + (accumulators == 0 ? 2 : 0)) factor /= 2;
  return factor;
}

}  // namespace onefold::jit
