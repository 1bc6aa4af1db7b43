#include "compiler/legalize/multiply_add.h"

#include <algorithm>

namespace onefold {
namespace {

/// Whether a product may go unrounded into its sum with `term`, or its difference. It may not if `term` could be that
/// product after rounding: `x * x - y * y` would leave the rounding error, of either sign, where it must give 0.
bool may_fuse_with(const Dag& dag, int term, bool subtracts) {
  const Node* source = &dag.nodes[term];
  while (source->is_view() || source->is(Primitive::cast)) source = &dag.nodes[source->operands[0]];
  return source->is(Primitive::constant) || (source->kind == Node::Kind::input && !subtracts);
}

}  // namespace

Dag fuse_multiply_adds(const Dag& dag) {
  const NodeTable uses = dag.use_counts();
  Dag result;
  result.nodes.reserve(dag.nodes.size() - std::ranges::count(uses, 0) + 8);
  NodeTable built(dag.nodes.size(), absent);
  for (int id = 0; id < dag.size(); ++id) {
    if (uses[id] == 0) continue;
    Node node = dag.nodes[id];
    const bool subtracts = node.is(Primitive::sub);
    const bool adds = subtracts || node.is(Primitive::add);  // a loop has operands that are absent
    const auto fusable = [&](int x) { return adds && dag.nodes[x].is(Primitive::mul) && uses[x] == 1; };
    const auto product = std::ranges::find_if(node.operands, fusable);
    const bool product_first = product == node.operands.begin();
    if (is_floating(node.type.dtype) && product != node.operands.end() &&
        may_fuse_with(dag, node.operands[product_first ? 1 : 0], subtracts)) {
      NodeList operands = renumber(dag.nodes[*product].operands, built);
      operands.push_back(built[node.operands[product_first ? 1 : 0]]);
      if (subtracts) {
        int& negated = operands[product_first ? 2 : 0];
        negated = result.add({.primitive = Primitive::neg, .type = node.type, .operands = {negated}});
      }
      node.primitive = Primitive::fma;
      node.operands = operands;
    } else {
      node.operands = renumber(node.operands, built);
    }
    built[id] = result.add(std::move(node));
  }
  result.outputs = renumber(dag.outputs, built);
  return result;
}

}  // namespace onefold
