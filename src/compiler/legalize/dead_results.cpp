#include "compiler/legalize/dead_results.h"

#include <algorithm>
#include <functional>

#include "graph/flow.h"

namespace onefold {
namespace {

using Flags = std::vector<bool>;

/// What a call of a flow needs.
struct Needs {
  Flags inputs, results;
};

using Visitor = std::function<void(int id, const Needs& needs)>;

Needs needs_of(const Flow& flow, Needs needs);

/// Marks the `inputs` that the `outputs` need, and shows `visit` each flow on the way.
void mark_inputs(const Dag& graph, const Flags& outputs, Flags& inputs, const Visitor& visit) {
  Flags is_live(graph.nodes.size());
  const auto mark = [&](const NodeList& nodes, const Flags* chosen) {
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (nodes[i] != absent && (chosen == nullptr || (*chosen)[i])) is_live[nodes[i]] = true;
    }
  };
  mark(graph.outputs, &outputs);
  for (int id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (node.kind == Node::Kind::result) continue;
    const auto first = is_live.begin() + id;
    const auto last = first + (node.kind == Node::Kind::composite ? std::ssize(node.callee->definition->outputs) : 1);
    if (std::find(first, last, true) == last) continue;
    if (node.kind == Node::Kind::input) {
      inputs.resize(std::max<std::size_t>(inputs.size(), node.attributes[0] + 1));
      inputs[node.attributes[0]] = true;
    } else if (const Flow* flow = flow_of(node)) {
      const Needs needs = needs_of(*flow, {Flags(node.operands.size()), Flags(first, last)});
      mark(node.operands, &needs.inputs);
      if (visit) visit(id, needs);
    } else {
      mark(node.operands, nullptr);
    }
  }
}

/// A carry that a turn reads is needed of the turn before.
Needs needs_of(const Flow& flow, Needs needs) {
  if (flow.has_predicate()) needs.inputs[0] = true;
  for (bool has_grown = true; has_grown;) {
    for (const std::shared_ptr<const Dag>& body : flow.bodies) mark_inputs(*body, needs.results, needs.inputs, nullptr);
    has_grown = false;
    for (int i = 0; i < flow.carry_count; ++i) {
      has_grown |= needs.inputs[i] && !needs.results[i];
      needs.inputs[i] = needs.results[i] = needs.inputs[i] || needs.results[i];
    }
  }
  return needs;
}

NodeList only(NodeList nodes, const Flags& is_kept) {
  for (std::size_t i = 0; i < nodes.size(); ++i) nodes[i] = is_kept[i] ? nodes[i] : absent;
  return nodes;
}

}  // namespace

void remove_dead_results(Dag& graph) {
  Flags inputs;
  mark_inputs(graph, Flags(graph.outputs.size(), true), inputs, [&](int id, const Needs& needs) {
    Node& node = graph.nodes[id];
    Flow flow = *flow_of(node);
    for (std::shared_ptr<const Dag>& body : flow.bodies)
      body = std::make_shared<const Dag>(Dag{body->nodes, only(body->outputs, needs.results)});
    Callee call = *node.callee;
    call.definition = std::make_shared<const Dag>(definition_of(std::move(flow), {}));
    node.callee = std::make_shared<const Callee>(std::move(call));
    node.operands = only(node.operands, needs.inputs);
  });
}

}  // namespace onefold
