#include "compiler/ir/control_flow.h"

#include "compiler/ir/cost.h"

namespace onefold {

std::int64_t cost_of_a_turn(const FlowCode& code) {
  if (code.scalar) return code.scalar->launch.cost;
  constexpr std::int64_t cost_of_a_launch = 1000;
  constexpr std::int64_t most = std::int64_t{1} << 52;
  std::int64_t costliest = cost_of_a_launch;
  for (const StepList& body : code.bodies) {
    std::int64_t cost = 0;
    for (const Step& step : body.steps) cost = std::min(cost + cost_of_a_launch + cost_of(step), most);
    costliest = std::max(costliest, cost);
  }
  return costliest;
}

std::pair<std::int64_t, std::int64_t> start_and_stride(const Flow& form, const Layout& whole) {
  const std::int64_t stride = whole.strides[0];
  return form.reverse ? std::pair(whole.offset + (form.length - 1) * stride, -stride) : std::pair(whole.offset, stride);
}

BufferNames names_within(const ControlFlow& step) {
  return {.inputs = static_cast<int>(step.operands.size()), .outputs = static_cast<int>(step.results.size())};
}

std::string heading_of(const ControlFlow& step, const BufferNamer& name) {
  const auto list = [&](std::span<const Argument> arguments) {
    std::string names;
    for (const Argument& x : arguments)
      names += text(names.empty() ? "" : ", ", x.present ? text(name(x.buffer), x.layout.shape) : "none");
    return names;
  };
  const Flow& form = step.code->form;
  std::vector<Argument> inputs = step.operands;
  std::copy_n(step.results.begin(), form.carry_count, inputs.begin());
  return text("  ", list(step.results), " = ", name_of(form.kind), '(', list(inputs), ")\n");
}

std::string listing(const ControlFlow& step, const BufferNamer& name) {
  const FlowCode& code = *step.code;
  std::string result = heading_of(step, name);
  for (int i = 0; i < std::ssize(code.bodies); ++i)
    result += text("  ", heading_of(code.form, i), ":\n", to_string(code.bodies[i], names_within(step)));
  return text(result, "  end of the ", name_of(code.form.kind), '\n');
}

void for_each_buffer_of(const ControlFlow& step, const std::function<void(int, bool)>& visit) {
  for (const Argument& x : step.operands) {
    if (x.present) visit(x.buffer, false);
  }
  for (int i = 0; i < std::ssize(step.results); ++i) {
    if (!step.results[i].present) continue;
    if (i < step.code->form.carry_count) visit(step.results[i].buffer, false);
    visit(step.results[i].buffer, true);
  }
}

}  // namespace onefold
