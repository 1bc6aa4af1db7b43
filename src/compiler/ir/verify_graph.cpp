#include <unordered_set>

#include "compiler/ir/verify_support.h"

#include "compiler/legalize/half_types.h"
#include "graph/flow.h"
#include "graph/tile_loop.h"

namespace onefold {
namespace {

void expect_type(std::string_view what, const ValueType& found, const ValueType& wanted) {
  expect(found.dtype == wanted.dtype && found.shape == wanted.shape, what, " is ", found.dtype, found.shape,
         ", but must be ", wanted.dtype, wanted.shape);
}

class GraphVerifier {
 public:
  void verify(const Dag& graph) {
    if (!verified_.insert(&graph).second) return;
    for (int id = 0; id < graph.size(); ++id) {
      const Node& node = graph.nodes[id];
      for (const int operand : node.operands) {
        const bool is_left_out = operand == absent && node.kind == Node::Kind::composite;
        expect(is_left_out || (operand >= 0 && operand < id), '%', id, ": it uses %", operand,
               ", which is not defined before it");
      }
    }
    for (const int output : graph.outputs) expect(output >= absent && output < graph.size(), "no node is %", output);
    const NodeTable uses = graph.use_counts();
    for (int id = 0; id < graph.size(); ++id) {
      if (uses[id] > 0) within([&] { verify_node(graph, id); }, '%', id);
    }
  }

 private:
  void verify_node(const Dag& graph, int id) {
    const Node& node = graph.nodes[id];
    switch (node.kind) {
      case Node::Kind::input:
        return expect(node.attributes.size() == 1 && node.attributes[0] >= 0, "an input needs a position");
      case Node::Kind::primitive: return verify_primitive(graph, node);
      case Node::Kind::composite: return verify_call(graph, node);
      case Node::Kind::result: return verify_result(graph, id);
    }
  }

  static void verify_primitive(const Dag& graph, const Node& node) {
    expect(static_cast<int>(node.primitive) < primitive_count, "its primitive is unknown");
    expect(std::ssize(node.attributes) >= row_of(node.primitive).least_attributes, name_of(node.primitive),
           " cannot take ", node.attributes.size(), " attributes");
    if (node.is(Primitive::constant)) return expect(node.operands.empty(), "a constant has no operands");
    expect_type("its type", node.type, graph.type_of(node.primitive, node.operands, node.attributes));
  }

  void verify_call(const Dag& graph, const Node& node) {
    expect(node.callee && node.callee->definition, "a composite needs a definition");
    const Dag& definition = *node.callee->definition;
    within([&] { verify(definition); }, "in ", node.callee->name);
    if (definition.loop) {
      for (const TileLoop::Body& body : definition.loop->bodies) within([&] { verify(*body.graph); }, "in a loop");
    }
    if (definition.flow) {
      for (const auto& body : definition.flow->bodies) within([&] { verify(*body); }, "in a body");
    }
    const NodeTable uses = definition.use_counts();
    for (int id = 0; id < definition.size(); ++id) {
      const Node& input = definition.nodes[id];
      if (input.kind != Node::Kind::input || uses[id] == 0) continue;
      const std::int64_t position = input.attributes[0];
      expect(position < std::ssize(node.operands) && node.operands[position] != absent, "argument ", position,
             " is missing");
      expect_type("an argument", graph.nodes[node.operands[position]].type, input.type);
    }
    if (!definition.outputs.empty() && definition.outputs[0] != absent)
      expect_type("its type", node.type, definition.nodes[definition.outputs[0]].type);
  }

  /// Its composite is live too, and so has been verified.
  static void verify_result(const Dag& graph, int id) {
    const Node& node = graph.nodes[id];
    expect(node.operands.size() == 1 && graph.nodes[node.operands[0]].kind == Node::Kind::composite,
           "a result needs a composite");
    const Dag& definition = *graph.nodes[node.operands[0]].callee->definition;
    const std::int64_t position = node.attributes[0];
    expect(position < std::ssize(definition.outputs) && definition.outputs[position] != absent,
           "its composite has no result ", position);
    expect_type("its type", node.type, definition.nodes[definition.outputs[position]].type);
  }

  std::unordered_set<const Dag*> verified_;
};

void verify_legal_node(const Dag& graph, const Node& node, const Signature& signature) {
  expect(!is_complex(node.type.dtype), "it is still complex");
  if (node.kind == Node::Kind::input) {
    const std::int64_t position = node.attributes[0];
    expect(position < std::ssize(signature.inputs) && signature.inputs[position].shape == node.type.shape,
           "the plan has no input ", position, " of shape ", node.type.shape);
  }
  const bool needs_float32 =
      node.kind == Node::Kind::primitive && computes(node) && !node.is(Primitive::cast) && !node.is(Primitive::matmul);
  expect(
      !needs_float32 || std::ranges::none_of(node.operands, [&](int x) { return is_half(graph.nodes[x].type.dtype); }),
      "it computes in a half type");
}

}  // namespace

void verify_graph(const Dag& graph) { GraphVerifier().verify(graph); }

void verify_legal_graph(const Dag& graph, const Signature& signature) {
  verify_graph(graph);
  const NodeTable uses = graph.use_counts();
  for (int id = 0; id < graph.size(); ++id) {
    if (uses[id] > 0) within([&] { verify_legal_node(graph, graph.nodes[id], signature); }, '%', id);
  }
  expect(graph.outputs.size() == signature.outputs.size(), "it has ", graph.outputs.size(),
         " outputs, but the plan has ", signature.outputs.size());
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    if (graph.outputs[i] == absent) continue;
    expect_type(text("output ", i), graph.nodes[graph.outputs[i]].type,
                {signature.output_dtypes[i], signature.outputs[i].shape});
  }
}

void verify_after(std::string_view pass, const std::function<void()>& verify) {
  within(verify, "onefold: the IR is invalid after ", pass);
}

}  // namespace onefold
