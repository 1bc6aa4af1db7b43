#include "transforms/reads.h"

#include <algorithm>

#include "transforms/backward.h"
#include "transforms/dispatch.h"

namespace onefold {
namespace {

/// Whether the primitive is linear, at least once its indices are given.
bool is_linear(Primitive primitive, Attributes attributes) {
  constexpr Primitive others[] = {Primitive::overwrite, Primitive::concat, Primitive::gather,
                                  Primitive::scatter,   Primitive::scan,   Primitive::cast,
                                  Primitive::add,       Primitive::sub,    Primitive::neg};
  if (primitive == Primitive::reduce) return static_cast<Reduction>(attributes[0]) == Reduction::sum;
  return is_view(primitive) || std::ranges::count(others, primitive) > 0;
}

/// Which inputs the `wanted` outputs depend on.
std::vector<bool> live_inputs(const Dag& dag, const std::vector<bool>& wanted, std::size_t input_count) {
  std::vector<bool> inputs(input_count);
  std::vector<bool> is_live(dag.nodes.size());
  const auto mark = [&](const NodeList& nodes, const std::vector<bool>& chosen) {
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (chosen[i] && nodes[i] != absent) is_live[nodes[i]] = true;
    }
  };
  mark(dag.outputs, wanted);
  for (int id = dag.size() - 1; id >= 0; --id) {
    const Node& node = dag.nodes[id];
    if (node.kind == Node::Kind::result) continue;
    const Dag* definition = node.kind == Node::Kind::composite ? node.callee->definition.get() : nullptr;
    const auto first = is_live.begin() + id;
    const std::vector<bool> results(first, first + (definition != nullptr ? std::ssize(definition->outputs) : 1));
    if (std::ranges::count(results, true) == 0) continue;
    if (node.kind == Node::Kind::input) inputs[node.attributes[0]] = true;
    // A rule may read what the body does not, for a derivative of a higher order.
    const bool looks_inside = definition != nullptr && !node.callee->op->rule;
    mark(node.operands, looks_inside ? live_inputs(*definition, results, node.operands.size())
                                     : std::vector<bool>(node.operands.size(), true));
  }
  return inputs;
}

std::vector<bool> all_of(const Backward& call) {
  return std::vector<bool>(call.inputs.size() + call.outputs.size(), true);
}

}  // namespace

bool may_read_input(const OperatorState& op, Attributes attributes, std::size_t position) {
  if (!op.primitive) return !op.is_transfer;
  const bool is_index = position == 1 && (op.primitive == Primitive::gather || op.primitive == Primitive::scatter);
  return is_index || !is_linear(*op.primitive, attributes);
}

bool may_read_outputs(const OperatorState& op, Attributes attributes) {
  return op.primitive ? !is_linear(*op.primitive, attributes) : op.rule && !op.is_transfer;
}

std::vector<bool> tensors_read(const OperatorState& op, const Backward& call) {
  if (op.primitive) return all_of(call);
  const auto [tensors, attributes] = backward_arguments(call);
  const std::shared_ptr<const Dag> dag = op.backward().callee(tensors, attributes, device_of_call(tensors))->definition;
  return live_inputs(*dag, std::vector<bool>(dag->outputs.size(), true), tensors.size() + dag->captures.size());
}

std::vector<bool> inputs_read_by_any_gradient(const OperatorState& op, Backward call) {
  if (op.rule || op.graph || op.has_borrowed_name) return all_of(call);
  Tensors gradients;
  for (const Tensor& y : call.gradients) gradients.push_back(y.defined() && is_inexact(y.dtype()) ? y : Tensor());
  call.gradients = gradients;
  try {
    return tensors_read(op, call);
  } catch (const Error&) {
    return all_of(call);  // the call has no derivative, which is an error only if a gradient reaches it
  }
}

}  // namespace onefold
