#include "compiler/schedule/scalar_loop.h"

#include <map>

namespace onefold {
namespace {

using Level = Program::Level;

constexpr std::int64_t cost_of_a_launch = 128;  // in additions of single elements
constexpr std::int64_t lanes = 8;
constexpr std::int64_t most_instructions = 2048;

bool is_worth_unrolling(const StepList& body) {
  std::int64_t instructions = 0;
  std::int64_t saving = 0;
  for (const Step& step : body.steps) {
    const auto* kernel = std::get_if<Kernel>(&step);
    if (kernel == nullptr || kernel->has(Opcode::scan) || kernel->has(Opcode::accumulate)) return false;
    const std::int64_t points = kernel->extents.product();
    if (points > most_instructions) return false;
    instructions += points * std::ssize(kernel->code);
    saving += cost_of_a_launch;
    for (const Instruction& x : kernel->code) saving -= x.cost() * (points - ceil_div(points, lanes));
  }
  return !body.steps.empty() && instructions <= most_instructions && saving >= 0;
}

/// Writes out a body's kernels point by point, as one kernel whose only axis is the turns. Temporaries become values.
class Unroller {
 public:
  Unroller(const ControlFlow& step, const Flow& form) : step_(step), form_(form), turn_{{form.length}, {0}} {}

  /// False if it gathers from what the loop writes, which is no longer in memory.
  bool add(const Kernel& kernel) {
    const std::int64_t points = kernel.extents.product();
    std::vector<std::vector<int>> values(points);  // by point, and then by instruction
    for (const Instruction& x : kernel.code) {
      if (x.opcode == Opcode::gather && !is_operand(kernel.accesses[x.slot].buffer)) return false;
      if (x.opcode == Opcode::reduce) {
        add_reduction(kernel, x, values);
        continue;
      }
      for (std::int64_t point = 0; point < points; ++point)
        values[point].push_back(add_at(kernel, x.renumbered(values[point]), unravel(point, kernel.extents)));
    }
    return true;
  }

  /// With the stores of the results last.
  Kernel finish() {
    for (const auto& [place, value] : stored_) {
      const auto [buffer, offset] = place;
      const int result = buffer - static_cast<int>(step_.operands.size());
      if (result < std::ssize(step_.results))
        turn_.add(store_of(step_.results[result].dtype, value),
                  access_to(step_.results[result], form_.is_stacked(result), offset));
    }
    return turn_.pruned([](const Access& /*access*/) { return true; });
  }

 private:
  bool is_operand(int buffer) const { return buffer >= form_.carry_count && buffer < std::ssize(step_.operands); }

  Access access_to(const Argument& x, bool moves, std::int64_t offset) const {
    const auto [start, stride] =
        moves ? start_and_stride(form_, x.layout) : std::pair(x.layout.offset, std::int64_t{0});
    return {x.buffer, start + offset, {stride}};
  }

  int add_at(const Kernel& kernel, Instruction x, const Dims& position) {
    if (x.is(Primitive::require)) x.slot = find_or_append(turn_.checks, kernel.checks[x.slot]);
    if (!x.has_access()) return turn_.add(x);
    const Access& access = kernel.accesses[x.slot];
    const int buffer = access.buffer;
    const std::int64_t offset = access.offset + dot(position, access.strides);
    if (x.opcode == Opcode::iota)
      return turn_.add({.dtype = x.dtype, .bits = convert_bits(offset, DType::int64, x.dtype)});
    if (x.writes()) return stored_[{buffer, offset}] = x.operands[0];
    if (buffer >= std::ssize(step_.operands)) return stored_.at({buffer, offset});
    const Argument& source = is_operand(buffer) ? step_.operands[buffer] : step_.results[buffer];
    return turn_.add(x, access_to(source, form_.is_sliced(buffer), offset));
  }

  void add_reduction(const Kernel& kernel, const Instruction& x, std::vector<std::vector<int>>& values) {
    Dims strides = Layout::row_major(kernel.extents).strides;
    for (int axis = 0; axis < strides.size(); ++axis) strides[axis] *= 1 - kernel.reduced[axis];
    const auto row_of = [&](std::int64_t point) { return dot(unravel(point, kernel.extents), strides); };
    std::vector<int> totals(values.size(), absent);  // by the first point of each row
    for (std::int64_t point = 0; point < std::ssize(values); ++point) {
      int& total = totals[row_of(point)];
      const int term = values[point][x.operands[0]];
      total = total == absent ? term
                              : turn_.add({.opcode = Opcode::compute,
                                           .dtype = x.dtype,
                                           .primitive = combiner_of(x.reduction),
                                           .operands = {total, term, absent}});
    }
    for (std::int64_t point = 0; point < std::ssize(values); ++point) values[point].push_back(totals[row_of(point)]);
  }

  const ControlFlow& step_;
  const Flow& form_;
  Kernel turn_;
  std::map<std::pair<int, std::int64_t>, int> stored_;  ///< The value at each offset of each buffer of the body.
};

/// What no turn changes comes first, and runs once.
Launch launch_of(const Kernel& turn) {
  std::vector<bool> changes;
  for (const Instruction& x : turn.code) {
    const Access* access = x.has_access() ? &turn.accesses[x.slot] : nullptr;
    changes.push_back((access != nullptr && (access->strides[0] != 0 || turn.writes_to(access->buffer))) ||
                      std::ranges::any_of(x.used(), [&](int operand) { return changes[operand]; }));
  }
  Launch launch{.program = {.is_recurrence = true}, .extents = {turn.extents[0], 1}};
  Program& program = launch.program;
  std::vector<int> numbers(turn.code.size());
  for (const Level level : {Level::once, Level::row}) {
    const auto begin = static_cast<int>(program.code.size());
    for (std::size_t i = 0; i < turn.code.size(); ++i) {
      if (changes[i] != (level == Level::row)) continue;
      Instruction x = turn.code[i].renumbered(numbers);
      if (x.opcode == Opcode::constant) {
        launch.parameters.push_back(x.bits);
        x = {.opcode = Opcode::parameter, .dtype = x.dtype, .slot = static_cast<int>(launch.parameters.size()) - 1};
      }
      if (x.has_access()) {
        const auto& [buffer, offset, strides] = turn.accesses[x.slot];
        x.slot =
            find_or_append(launch.accesses, {buffer, offset * size_of(x.dtype), {strides[0] * size_of(x.dtype), 0}});
      }
      launch.cost += level == Level::row ? x.cost() : 0;
      numbers[i] = static_cast<int>(program.code.size());
      program.code.push_back(x);
    }
    program.blocks.push_back({level, begin, static_cast<int>(program.code.size())});
  }
  program.strides.resize(launch.accesses.size(), Stride::zero);
  for (const Access& access : launch.accesses) program.moves_down.push_back(access.strides[0] != 0);
  return launch;
}

}  // namespace

std::optional<ScalarLoop> as_scalar_loop(const ControlFlow& step, const Flow& form, const StepList& body) {
  if (!is_worth_unrolling(body)) return std::nullopt;
  Unroller unroller(step, form);
  for (const Step& kernel : body.steps) {
    if (!unroller.add(std::get<Kernel>(kernel))) return std::nullopt;
  }
  const Kernel turn = unroller.finish();
  Launch launch = launch_of(turn);
  if (form.has_predicate()) {
    const auto guard = std::ranges::find(launch.accesses, step.results[0].buffer, &Access::buffer);
    launch.program.guard = static_cast<int>(guard - launch.accesses.begin());
  }
  return ScalarLoop{std::move(launch), turn.checks};
}

}  // namespace onefold
