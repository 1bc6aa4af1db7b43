#include "compiler/ir/kernel.h"

#include <algorithm>

namespace onefold {

int Instruction::cost() const {
  if (opcode == Opcode::constant || opcode == Opcode::parameter) return 0;
  constexpr int cost_of_scan = 8;
  if (opcode == Opcode::scan) return cost_of_scan;
  return opcode == Opcode::compute ? cost_of(primitive) : 1;
}

Instruction Instruction::renumbered(std::span<const int> numbers) const {
  Instruction result = *this;
  for (int& operand : result.operands) operand = operand == absent ? absent : numbers[operand];
  return result;
}

bool is_compensated(const Instruction& scan, std::span<const Instruction> code) {
  const Instruction& term = code[scan.operands[0]];
  const bool is_widened =
      term.is(Primitive::cast) && scan.dtype == DType::float64 && code[term.operands[0]].dtype == DType::float32;
  return scan.reduction == Reduction::sum && is_floating(scan.dtype) && !is_widened;
}

Error Check::error_for(Bits value) const {
  const std::string got = format_element(value, dtype);
  const auto of_float = [&](std::string_view rule) {
    const DType real = size_of(dtype) == 8 ? DType::float64 : DType::float32;
    return Error(ErrorKind::value, text(rule, ", got ", format_element(value, real)));
  };
  switch (requirement) {
    case Requirement::input_is_probability:
      return of_float("input must lie in [0, 1] (for logits, use binary_cross_entropy_with_logits)");
    case Requirement::target_is_probability: return of_float("target must lie in [0, 1]");
    case Requirement::target_is_sign: return of_float("target must be 1, -1, or 0 to leave a pair out");
    case Requirement::nonnegative_variance: return of_float("var must not be negative");
    case Requirement::valid_weight: return of_float("each weight must be finite and at least 0");
    case Requirement::quantile_in_range: return of_float("q must be in [0, 1]");
    case Requirement::finite_range: return of_float("the range of the data must be finite, or a range be given");
    case Requirement::ascending_edges: return of_float("the edges of the bins must ascend in their dtype");
    case Requirement::row_has_number: return {ErrorKind::value, "each row needs an element that is not NaN"};
    case Requirement::nonnegative_setting: return of_float("a std, rate, eps or other such setting must be at least 0");
    case Requirement::positive_setting: return of_float("a rate must be greater than 0");
    case Requirement::setting_up_to_one: return of_float("a probability or rate of averaging must be in [0, 1]");
    case Requirement::setting_below_one: return of_float("a rate of averaging must be in [0, 1)");
    case Requirement::ordered_bounds: return of_float("high must not be under low");
    case Requirement::drawable_logits: return of_float("each row of logits needs one over -inf, and no NaN");
    case Requirement::index_in_range:
      return {ErrorKind::index, text("index ", got, " is out of range for an axis of size ", bound)};
    case Requirement::position_in_range:
      return {ErrorKind::index, text("position ", got, " is out of range: it must lie in [0, ", bound, ")")};
    case Requirement::nonzero_divisor:
      return {ErrorKind::zero_division, text("integer division by zero: a divisor of dtype ", dtype, " is ", got)};
    case Requirement::nonnegative_exponent:
      return {ErrorKind::value, text("an integer cannot be raised to a negative power, got exponent ", got)};
    case Requirement::nonempty_range: return {ErrorKind::value, text("high must be greater than low, got high ", got)};
    case Requirement::length_in_range:
      return {ErrorKind::value, text("each length must lie in [0, ", bound, "], got ", got)};
    case Requirement::ascending_offsets:
      return {ErrorKind::index, text("offsets must start at 0, never fall, and not pass ", bound, ", got ", got)};
    case Requirement::enough_weights:
      return {ErrorKind::value, text("the draws need at least ", bound, " weights over 0 in each row, got ", got)};
    case Requirement::fits_dtype:
      return {ErrorKind::overflow, text("an integer must fit ", static_cast<DType>(bound), ", got ", got)};
  }
  __builtin_unreachable();
}

void Check::report(Bits value) const {
  Error error = error_for(value);
  blamed.lay_on(error);
  throw Error(error);
}

bool Kernel::has_sound_scans() const {
  if (!has(Opcode::scan)) return true;
  std::vector<bool> follows_scan;
  for (const Instruction& x : code) {
    const bool follows = std::ranges::any_of(x.used(), [&](int operand) { return follows_scan[operand]; });
    if (x.opcode == Opcode::reduce || x.opcode == Opcode::accumulate || (x.opcode == Opcode::scan && follows))
      return false;
    follows_scan.push_back(follows || x.opcode == Opcode::scan);
  }
  return std::ranges::count(reduced, 1) == 1;
}

bool Kernel::writes_to(int buffer) const {
  return std::ranges::any_of(code,
                             [&](const Instruction& x) { return x.writes() && accesses[x.slot].buffer == buffer; });
}

int Kernel::stored_at(const Access& access) const {
  const auto store =
      std::ranges::find_if(code, [&](const Instruction& x) { return x.writes() && accesses[x.slot] == access; });
  return store == code.end() ? absent : store->operands[0];
}

int Kernel::add(const Instruction& instruction) {
  // An equal one must come after its operands.
  for (int i = std::ranges::max(instruction.operands) + 1; i < std::ssize(code); ++i) {
    if (code[i].slot == instruction.slot && code[i].bits == instruction.bits && code[i] == instruction) return i;
  }
  code.push_back(instruction);
  return static_cast<int>(code.size()) - 1;
}

int Kernel::add(Instruction instruction, const Access& access) {
  instruction.slot = find_or_append(accesses, access);
  return add(instruction);
}

void Kernel::split_axis(int axis, std::int64_t inner_extent) {
  extents.insert(axis, extents[axis] / inner_extent);
  extents[axis + 1] = inner_extent;
  reduced.insert(axis, reduced[axis]);
  for (Access& access : accesses) access.strides.insert(axis, access.strides[axis] * inner_extent);
}

void Kernel::erase_axis(int axis) {
  extents.erase(axis);
  reduced.erase(axis);
  for (Access& access : accesses) access.strides.erase(axis);
}

Kernel Kernel::pruned(const std::function<bool(const Access&)>& keep) const {
  std::vector<bool> live(code.size());
  for (int i = static_cast<int>(code.size()) - 1; i >= 0; --i) {
    if (code[i].writes()) live[i] = keep(accesses[code[i].slot]);
    if (!live[i]) continue;
    for (const int operand : code[i].used()) live[operand] = true;
  }
  Kernel result{extents, reduced, {}, {}, checks};
  result.code.reserve(code.size());
  result.accesses.reserve(accesses.size());
  std::vector<int> numbers(code.size());
  for (std::size_t i = 0; i < code.size(); ++i) {
    if (!live[i]) continue;
    const Instruction instruction = code[i].renumbered(numbers);
    numbers[i] =
        instruction.has_access() ? result.add(instruction, accesses[instruction.slot]) : result.add(instruction);
  }
  return result;
}

std::string listing(const Kernel& kernel, const BufferNamer& name) {
  std::string lines;
  for (int i = 0; i < std::ssize(kernel.code); ++i) {
    const Instruction& x = kernel.code[i];
    std::string place;
    if (x.has_access()) {
      const Access& access = kernel.accesses[x.slot];
      place = text(x.opcode == Opcode::iota ? "index" : name(access.buffer), '+', access.offset, access.strides);
    }
    lines += text("    ", describe(x, i, place), '\n');
  }
  return lines;
}

std::string describe(const Instruction& instruction, int number, const std::string& slot_text) {
  std::string operands;
  for (const int operand : instruction.used()) operands += text(operands.empty() ? "v" : ", v", operand);
  const auto defines = [&](const auto&... parts) {
    return text('v', number, ": ", instruction.dtype, " = ", parts...);
  };
  switch (instruction.opcode) {
    case Opcode::constant: return defines(format_element(instruction.bits, instruction.dtype));
    case Opcode::parameter:
    case Opcode::iota:
    case Opcode::load: return defines(slot_text);
    case Opcode::gather: return defines(slot_text, " shifted by ", operands);
    case Opcode::compute:
      return defines(name_of(instruction.primitive), '(', operands, instruction.decays ? "), decaying" : ")");
    case Opcode::reduce: return defines("reduce_", name_of(instruction.reduction), '(', operands, ')');
    case Opcode::scan: return defines("running_", name_of(instruction.reduction), '(', operands, ')');
    case Opcode::store:
      if (instruction.operands[1] == absent) return text(slot_text, " = ", operands);
      return text(slot_text, " shifted by v", instruction.operands[1], " = v", instruction.operands[0]);
    case Opcode::accumulate: return text(slot_text, ' ', name_of(combiner_of(instruction.reduction)), "= ", operands);
  }
  __builtin_unreachable();
}

}  // namespace onefold
