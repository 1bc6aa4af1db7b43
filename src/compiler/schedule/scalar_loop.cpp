#include "compiler/schedule/scalar_loop.h"

#include <bit>
#include <map>

#include "compiler/ir/copies.h"

namespace onefold {
namespace {

using Level = Program::Level;

constexpr std::int64_t cost_of_a_launch = 128;  // in additions of single elements
constexpr std::int64_t lanes = 8;
constexpr std::int64_t most_instructions = 2048;

/// A *table* is a carry that the body scatters to. It stays in memory, and its copy from turn to turn is left out.
struct Work {
  std::vector<const Step*> steps;
  std::vector<int> tables;
};

/// Nothing if a scatter is not an update of a carry in place.
std::optional<Work> work_of(const ControlFlow& step, const FlowCode& code) {
  const auto first_result = static_cast<int>(step.operands.size());
  Work work;
  for (const Step& inner : code.bodies[0].steps) {
    work.steps.push_back(&inner);
    const auto* scatter = std::get_if<Scatter>(&inner);
    if (scatter == nullptr) continue;
    const int carry = scatter->target.buffer - first_result;
    if (carry >= code.form.carry_count || code.alternates[carry] || scatter->base) return std::nullopt;
    const auto is_copy = [&](const Step* x) { return copied_between(*x) == std::pair(carry, first_result + carry); };
    if (std::erase_if(work.steps, is_copy) > 0) work.tables.push_back(carry);
    if (std::ranges::count(work.tables, carry) == 0) return std::nullopt;
  }
  return work;
}

bool is_worth_unrolling(const Work& work) {
  constexpr std::int64_t cost_of_an_update = 12;
  std::int64_t instructions = 0;
  std::int64_t saving = 0;
  for (const Step* step : work.steps) {
    saving += cost_of_a_launch;
    if (const auto* scatter = std::get_if<Scatter>(step)) {
      saving -= cost_of_an_update * std::min(scatter->updates.layout.shape.product(), most_instructions);
      continue;
    }
    const auto* kernel = std::get_if<Kernel>(step);
    if (kernel == nullptr || kernel->has(Opcode::scan) || kernel->has(Opcode::accumulate)) return false;
    const std::int64_t points = kernel->extents.product();
    if (points > most_instructions) return false;
    instructions += points * std::ssize(kernel->code);
    for (const Instruction& x : kernel->code) saving -= x.cost() * (points - ceil_div(points, lanes));
  }
  return !work.steps.empty() && instructions <= most_instructions && saving >= 0;
}

/// Writes out a body's kernels point by point, as one kernel whose only axis is the turns. Temporaries become values.
class Unroller {
 public:
  Unroller(const ControlFlow& step, const Flow& form, const std::vector<int>& tables)
      : step_(step), form_(form), tables_(tables), turn_{{form.length}, {0}} {}

  /// False if it gathers from values that are no longer in memory.
  bool add(const Kernel& kernel) {
    const std::int64_t points = kernel.extents.product();
    std::vector<std::vector<int>> values(points);  // by point, and then by instruction
    for (const Instruction& x : kernel.code) {
      const int buffer = x.has_access() ? kernel.accesses[x.slot].buffer : absent;
      if (x.opcode == Opcode::gather && !is_operand(buffer) && table_in(buffer) == absent) return false;
      if (x.opcode == Opcode::reduce) {
        add_reduction(kernel, x, values);
        continue;
      }
      for (std::int64_t point = 0; point < points; ++point)
        values[point].push_back(add_at(kernel, x.renumbered(values[point]), unravel(point, kernel.extents)));
    }
    return true;
  }

  void add(const Scatter& scatter) {
    const auto& [dtype, mode, axis, index, updates, target, base, blamed] = scatter;
    const Check check{Requirement::index_in_range, target.layout.shape[axis], DType::int64, blamed};
    Dims strides = target.layout.strides;
    const int stride = constant(std::exchange(strides[axis], 0), DType::int64);
    Dims position = Dims::filled(strides.size(), 0);
    do {
      const auto element = [&](const Operand& x, DType type) {
        return read(load_of(type), x.buffer, x.layout.offset + dot(position, x.layout.strides));
      };
      const int shift = compute(Primitive::mul, checked(element(index, DType::int64), check), stride);
      const std::int64_t offset = target.layout.offset + dot(position, strides);
      int value = element(updates, scatter.dtype);
      if (mode == ScatterMode::add) {
        const Instruction gather{.opcode = Opcode::gather, .dtype = dtype, .operands = {shift, absent, absent}};
        value = compute(Primitive::add, read(gather, target.buffer, offset), value);
      }
      turn_.add({.opcode = Opcode::store, .dtype = dtype, .operands = {value, shift, absent}, .bits = ++updates_},
                access_to(step_.results[table_in(target.buffer)], false, offset));
    } while (advance(position, updates.layout.shape));
  }

  /// With the stores of the results last.
  Kernel finish() {
    for (const auto& [place, value] : stored_) {
      const int result = place.first - first_result();
      if (result >= std::ssize(step_.results)) continue;
      const Argument& x = step_.results[result];
      turn_.add(store_of(x.dtype, value), access_to(x, form_.is_stacked(result), place.second));
    }
    return turn_.pruned([](const Access& /*access*/) { return true; });
  }

 private:
  int first_result() const { return static_cast<int>(step_.operands.size()); }
  bool is_operand(int buffer) const { return buffer >= form_.carry_count && buffer < first_result(); }

  /// The table that a buffer of the body holds, before or after its updates, or `absent`.
  int table_in(int buffer) const {
    const int carry = buffer < first_result() ? buffer : buffer - first_result();
    return std::ranges::count(tables_, carry) > 0 ? carry : absent;
  }

  Access access_to(const Argument& x, bool moves, std::int64_t offset) const {
    if (!moves) return {x.buffer, x.layout.offset + offset, {0}};
    const auto [start, stride] = start_and_stride(form_, x.layout);
    return {x.buffer, start + offset, {stride}};
  }

  int constant(std::int64_t value, DType dtype) {
    return turn_.add({.dtype = dtype, .bits = convert_bits(value, DType::int64, dtype)});
  }

  int compute(Primitive primitive, int a, int b, int c = absent) {
    const DType dtype = is_comparison(primitive) ? DType::bool_ : turn_.code[b].dtype;
    return turn_.add({.opcode = Opcode::compute, .dtype = dtype, .primitive = primitive, .operands = {a, b, c}});
  }

  /// An index, counted from the start.
  int checked(int index, const Check& check) {
    const int size = constant(check.bound, DType::int64);
    const int from_below = compute(Primitive::le, constant(-check.bound, DType::int64), index);
    const int in_range = compute(Primitive::bit_and, from_below, compute(Primitive::lt, index, size));
    const int safe = turn_.add({.opcode = Opcode::compute,
                                .dtype = DType::int64,
                                .primitive = Primitive::require,
                                .operands = {index, in_range, absent},
                                .slot = find_or_append(turn_.checks, check)});
    const int is_negative = compute(Primitive::lt, safe, constant(0, DType::int64));
    return compute(Primitive::select, is_negative, compute(Primitive::add, safe, size), safe);
  }

  /// The usual formula has a long latency, which vectors hide but a recurrence cannot.
  std::optional<int> divide_by_shifts(const Instruction& x) {
    if ((!x.is(Primitive::div) && !x.is(Primitive::rem)) || !is_integer(x.dtype)) return std::nullopt;
    const Instruction divisor = turn_.code[x.operands[1]];
    const int sign_bit = 8 * size_of(x.dtype) - 1;
    const int shift = std::countr_zero(divisor.bits);
    if (divisor.opcode != Opcode::constant || !std::has_single_bit(divisor.bits) || shift >= sign_bit)
      return std::nullopt;
    const int a = x.operands[0];
    const int low_bits = constant(static_cast<std::int64_t>(divisor.bits) - 1, x.dtype);
    // A negative dividend rounds up.
    const int bias = is_unsigned(x.dtype) ? constant(0, x.dtype)
                                          : compute(Primitive::bit_and,
                                                    compute(Primitive::shr, a, constant(sign_bit, x.dtype)), low_bits);
    const int biased = compute(Primitive::add, a, bias);
    return x.is(Primitive::div) ? compute(Primitive::shr, biased, constant(shift, x.dtype))
                                : compute(Primitive::sub, compute(Primitive::bit_and, biased, low_bits), bias);
  }

  /// A load or a gather.
  int read(Instruction x, int buffer, std::int64_t offset) {
    if (const int table = table_in(buffer); table != absent) {
      x.bits = updates_;
      return turn_.add(x, access_to(step_.results[table], false, offset));
    }
    if (buffer >= first_result()) return stored_.at({buffer, offset});
    const Argument& source = is_operand(buffer) ? step_.operands[buffer] : step_.results[buffer];
    return turn_.add(x, access_to(source, form_.is_sliced(buffer), offset));
  }

  int add_at(const Kernel& kernel, Instruction x, const Dims& position) {
    if (const std::optional<int> shorter = divide_by_shifts(x)) return *shorter;
    if (x.is(Primitive::require)) x.slot = find_or_append(turn_.checks, kernel.checks[x.slot]);
    if (!x.has_access()) return turn_.add(x);
    const Access& access = kernel.accesses[x.slot];
    const std::int64_t offset = access.offset + dot(position, access.strides);
    if (x.opcode == Opcode::iota) return constant(offset, x.dtype);
    return x.writes() ? stored_[{access.buffer, offset}] = x.operands[0] : read(x, access.buffer, offset);
  }

  void add_reduction(const Kernel& kernel, const Instruction& x, std::vector<std::vector<int>>& values) {
    Dims strides = Layout::row_major(kernel.extents).strides;
    for (int axis = 0; axis < strides.size(); ++axis) strides[axis] *= 1 - kernel.reduced[axis];
    const auto row_of = [&](std::int64_t point) { return dot(unravel(point, kernel.extents), strides); };
    std::vector<int> totals(values.size(), absent);  // by the first point of each row
    for (std::int64_t point = 0; point < std::ssize(values); ++point) {
      int& total = totals[row_of(point)];
      const int term = values[point][x.operands[0]];
      total = total == absent ? term : compute(combiner_of(x.reduction), total, term);
    }
    for (std::int64_t point = 0; point < std::ssize(values); ++point) values[point].push_back(totals[row_of(point)]);
  }

  const ControlFlow& step_;
  const Flow& form_;
  const std::vector<int>& tables_;
  Kernel turn_;
  std::map<std::pair<int, std::int64_t>, int> stored_;  ///< The value at each offset of each buffer of the body.
  /// How many stores to tables there have been. As the `bits` of an access to one, it keeps that from merging with an
  /// equal one before the last store.
  Bits updates_ = 0;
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

std::optional<ScalarLoop> as_scalar_loop(const ControlFlow& step, const FlowCode& code) {
  const std::optional<Work> work = work_of(step, code);
  if (!work || !is_worth_unrolling(*work)) return std::nullopt;
  Unroller unroller(step, code.form, work->tables);
  for (const Step* inner : work->steps) {
    if (const auto* scatter = std::get_if<Scatter>(inner)) {
      unroller.add(*scatter);
    } else if (!unroller.add(std::get<Kernel>(*inner))) {
      return std::nullopt;
    }
  }
  const Kernel turn = unroller.finish();
  Launch launch = launch_of(turn);
  if (code.form.has_predicate()) {
    const auto guard = std::ranges::find(launch.accesses, step.results[0].buffer, &Access::buffer);
    launch.program.guard = static_cast<int>(guard - launch.accesses.begin());
  }
  return ScalarLoop{std::move(launch), turn.checks};
}

}  // namespace onefold
