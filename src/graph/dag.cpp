#include "graph/dag.h"

namespace onefold {

int Dag::add(Node&& node) {
  // Moving nodes is a large part of building a small graph.
  constexpr std::size_t small_graph = 256;
  if (nodes.size() == nodes.capacity() && nodes.size() < small_graph) nodes.reserve(4 * nodes.size());
  nodes.push_back(std::move(node));
  return size() - 1;
}

int Dag::add_call(Node&& call) {
  const Dag& definition = *call.callee->definition;
  const int first = add(std::move(call));
  for (int i = 0; i < std::ssize(definition.outputs); ++i) {
    if (i > 0) add({.kind = Node::Kind::result, .operands = {first}, .attributes = {i}});
    if (definition.outputs[i] != absent) nodes[first + i].type = definition.nodes[definition.outputs[i]].type;
  }
  return first;
}

void Dag::ascribe(int first, const std::shared_ptr<const CallSite>& site) {
  for (int id = first; site && id < size(); ++id) {
    if (!nodes[id].site) nodes[id].site = site;
  }
}

ValueType Dag::type_of(Primitive primitive, std::span<const int> operands, Attributes attributes) const {
  if (operands.size() == 1) return infer_type(primitive, {&nodes[operands[0]].type, 1}, attributes);
  SmallVector<ValueType, 3> types;
  for (const int operand : operands) types.push_back(nodes[operand].type);
  return infer_type(primitive, types, attributes);
}

NodeTable Dag::use_counts() const {
  NodeTable counts(nodes.size());
  const auto count = [&](const NodeList& used) {
    for (const int node : used) {
      if (node != absent) ++counts[node];
    }
  };
  count(outputs);
  for (int node = size() - 1; node >= 0; --node) {
    if (counts[node] > 0) count(nodes[node].operands);
  }
  return counts;
}

NodeList renumber(std::span<const int> nodes, std::span<const int> table) {
  NodeList result;
  int* next = result.extend(nodes.size());
  for (const int node : nodes) *next++ = node == absent ? absent : table[node];
  return result;
}

}  // namespace onefold
