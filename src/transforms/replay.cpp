#include "transforms/replay.h"

#include "onefold/profile.h"
#include "transforms/dispatch.h"
#include "transforms/execute.h"

namespace onefold {
namespace {

/// A trace writes a complex constant as a `complex` of its parts, which the next node casts to a number.
bool joins_a_number(const Dag& dag, int id) {
  if (!dag.nodes[id].is(Primitive::complex) || id + 1 == dag.size()) return false;
  const Node& next = dag.nodes[id + 1];
  return next.is(Primitive::cast) && next.type.number && next.operands[0] == id;
}

}  // namespace

Tensors replay(const Dag& dag, std::span<const Tensor> inputs, const Interpreter& interpreter) {
  NodeTable uses = dag.use_counts();
  Tensors values(dag.nodes.size());
  const auto values_at = [&](const NodeList& nodes) {
    Tensors found;
    for (const int node : nodes) found.push_back(node == absent ? Tensor() : values[node]);
    return found;
  };
  for (int id = 0; id < dag.size(); ++id) {
    const Node& node = dag.nodes[id];
    if (uses[id] == 0 || node.kind == Node::Kind::result) continue;
    const SourceLineScope at(node.site);
    const Tensors operands = values_at(node.operands);
    for (const int operand : node.operands) {
      if (operand != absent && --uses[operand] == 0) values[operand] = {};  // a plain run then frees its memory
    }
    const Dag* definition = node.kind == Node::Kind::composite ? node.callee->definition.get() : nullptr;
    const std::span results(&values[id], definition != nullptr ? definition->outputs.size() : 1);
    if (node.kind == Node::Kind::input) {
      values[id] = inputs[node.attributes[0]];
    } else if (node.is(Primitive::constant)) {
      values[id] = allocate_tensor(node.type, {});
      copy_elements(values[id].data(), 0, node.attributes.data(), 0, 1, node.type.dtype);
    } else if (joins_a_number(dag, id) && open_traces() == 0) {
      const DeviceScope on_host{Device()};  // where numbers lie
      execute(primitive_operator(node.primitive), operands, node.attributes, results);
    } else if (interpreter && interpreter(node, operands, results)) {
      continue;
    } else if (definition == nullptr) {
      dispatch(primitive_operator(node.primitive), operands, node.attributes, results);
    } else {
      dispatch(*node.callee->op, std::span(operands).first(operands.size() - definition->captures.size()),
               node.attributes, results);
    }
  }
  return values_at(dag.outputs);
}

std::shared_ptr<const OperatorState> operator_for(Dag dag, std::string name, bool transparent, Operator::Rule rule) {
  const auto op = std::make_shared<OperatorState>();
  op->name = std::move(name);
  op->transparent = transparent;
  op->rule = std::move(rule);
  op->graph = std::make_shared<const Dag>(std::move(dag));
  op->body = [graph = op->graph](std::span<const Tensor> inputs, Attributes /*attributes*/) {
    return replay(*graph, inputs);
  };
  return op;
}

}  // namespace onefold
