#include "compiler/legalize/flows.h"

#include <algorithm>

namespace onefold {
namespace {

/// A branch with less work than this, in additions, takes less time than the choice of it would.
constexpr std::int64_t most_cost_to_select = 512;
/// Work that a body would fuse moves out of it only if it has no more elements than this, or than an input.
constexpr std::int64_t most_free_elements = 1 << 16;

bool may_fail(const Node& node) {
  return node.is(Primitive::require) || node.is(Primitive::lapack) || node.is(Primitive::scatter);
}

/// Adds the nodes of a body that `is_wanted` marks to `outer`. They must be inputs and primitives, with their operands.
NodeTable copy_nodes(Builder& outer, const Dag& body, const std::vector<bool>& is_wanted, const NodeList& inputs) {
  NodeTable copies(body.nodes.size(), absent);
  for (int id = 0; id < body.size(); ++id) {
    const Node& node = body.nodes[id];
    if (!is_wanted[id]) continue;
    if (node.kind == Node::Kind::input) {
      copies[id] = inputs[node.attributes[0]];
    } else if (node.is(Primitive::constant)) {
      copies[id] = outer.constant(node.attributes[0], node.type.dtype, node.type.shape);
    } else {
      copies[id] = outer.add(node.primitive, renumber(node.operands, copies), node.attributes, node.callee);
    }
  }
  return copies;
}

std::vector<bool> live_nodes(const Dag& body) {
  const NodeTable uses = body.use_counts();
  std::vector<bool> is_live(uses.begin(), uses.end());
  return is_live;
}

bool is_cheap_and_safe(const std::shared_ptr<const Dag>& body) {
  const std::vector<bool> is_live = live_nodes(*body);
  std::int64_t cost = 0;
  for (int id = 0; id < body->size(); ++id) {
    const Node& node = body->nodes[id];
    if (!is_live[id] || node.kind == Node::Kind::input) continue;
    if (node.kind != Node::Kind::primitive || may_fail(node) || node.size() > most_cost_to_select) return false;
    cost += node.size() * (is_inlinable(node.primitive) ? cost_of(node.primitive) : 16);
  }
  return cost <= most_cost_to_select;
}

NodeList add_selects(Builder& outer, const Flow& flow, const NodeList& inputs) {
  const auto results_of = [&](const Dag& body) {
    return renumber(body.outputs, copy_nodes(outer, body, live_nodes(body), inputs));
  };
  const NodeList if_false = results_of(*flow.bodies[0]);
  NodeList results = results_of(*flow.bodies[1]);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i] == absent) continue;
    const DType dtype = outer.dtype(results[i]);
    const auto wide = [&](int x) { return outer.cast(x, is_half(dtype) ? DType::float32 : dtype); };
    const int predicate = outer.view(Primitive::broadcast, inputs[0], outer.shape(results[i]));
    results[i] = outer.cast(outer.add(Primitive::select, {predicate, wide(results[i]), wide(if_false[i])}), dtype);
  }
  return results;
}

/// For each node, whether it is the same in every turn, and may be computed even if no turn runs. Outside loops only
/// single elements count: a device leaves work on numbers to the host, which a body cannot.
std::vector<bool> find_invariants(const Flow& flow, const Dag& body) {
  std::vector<bool> is_invariant(body.nodes.size());
  for (int id = 0; id < body.size(); ++id) {
    const Node& node = body.nodes[id];
    if (!flow.is_loop() && node.size() > 1) continue;
    is_invariant[id] = node.kind == Node::Kind::input
                           ? node.attributes[0] >= flow.first_whole()
                           : node.kind == Node::Kind::primitive && !(flow.has_predicate() && may_fail(node)) &&
                                 std::ranges::all_of(node.operands, [&](int x) { return is_invariant[x]; });
  }
  return is_invariant;
}

/// Whether reading it from memory is better than computing it where it is used.
bool is_worth_storing(const Dag& body, const Node& node, std::int64_t most_elements) {
  if (node.kind != Node::Kind::primitive || node.is_view() || node.operands.empty()) return false;
  const bool widens =
      node.is(Primitive::cast) && size_of(node.type.dtype) > size_of(body.nodes[node.operands[0]].type.dtype);
  return !is_inlinable(node.primitive) || (node.size() <= most_elements && (!widens || node.size() == 1));
}

/// Moves the invariant work of a body to `outer`, and appends its results to `inputs`.
Dag without_invariants(Builder& outer, const Flow& flow, const Dag& body, NodeList& inputs) {
  std::int64_t most_elements = most_free_elements;
  for (const Node& node : body.nodes) {
    if (node.kind == Node::Kind::input) most_elements = std::max(most_elements, node.size());
  }
  const std::vector<bool> is_invariant = find_invariants(flow, body);
  std::vector<bool> is_inside(body.nodes.size());
  std::vector<bool> is_outside(body.nodes.size());
  std::vector<bool> is_passed(body.nodes.size());
  for (const int output : body.outputs) {
    if (output != absent) is_inside[output] = true;
  }
  for (int id = body.size() - 1; id >= 0; --id) {
    const Node& node = body.nodes[id];
    is_passed[id] = is_inside[id] && is_invariant[id] && is_worth_storing(body, node, most_elements);
    is_outside[id] = is_outside[id] || is_passed[id];
    for (const int operand : node.operands) {
      if (operand == absent) continue;
      is_inside[operand] = is_inside[operand] || (is_inside[id] && !is_passed[id]);
      is_outside[operand] = is_outside[operand] || is_outside[id];
    }
  }

  const NodeTable copies = copy_nodes(outer, body, is_outside, inputs);
  Dag rest;
  NodeTable built(body.nodes.size(), absent);
  for (int id = 0; id < body.size(); ++id) {
    Node node = body.nodes[id];
    node.operands = renumber(node.operands, built);
    if (is_passed[id]) {
      const int input = rest.add({.kind = Node::Kind::input, .type = node.type, .attributes = {std::ssize(inputs)}});
      inputs.push_back(copies[id]);
      node.primitive = Primitive::stop_gradient;  // as `Builder::input` has it
      node.operands = {input};
      node.attributes = {};
    }
    built[id] = rest.add(std::move(node));
  }
  rest.outputs = renumber(body.outputs, built);
  return rest;
}

}  // namespace

NodeList add_legal_flow(Builder& outer, const Callee& callee, Flow flow, NodeList inputs) {
  if (flow.kind == Flow::Kind::cond && std::ranges::all_of(flow.bodies, is_cheap_and_safe))
    return add_selects(outer, flow, inputs);
  const Dag& traced = *callee.definition;
  NodeList results(traced.outputs.size(), absent);
  if (flow.length == 0) {
    std::copy_n(inputs.begin(), flow.carry_count, results.begin());
  } else {
    for (std::shared_ptr<const Dag>& body : flow.bodies)
      body = std::make_shared<const Dag>(without_invariants(outer, flow, *body, inputs));
    Callee call = callee;
    call.definition = std::make_shared<const Dag>(definition_of(std::move(flow), {}));
    results = outer.composite(std::make_shared<const Callee>(std::move(call)), std::move(inputs));
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Node* result = traced.outputs[i] != absent ? &traced.nodes[traced.outputs[i]] : nullptr;
    if (result != nullptr && result->size() == 0)
      results[i] = outer.constant(0, result->type.dtype, result->type.shape);
  }
  return results;
}

}  // namespace onefold
