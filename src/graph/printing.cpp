// Graphs and elements as text.

#include <bit>
#include <sstream>

#include "graph/flow.h"
#include "graph/scan.h"
#include "graph/tile_loop.h"

namespace onefold {
namespace {

std::string describe_type(const ValueType& type) {
  return type.number ? text(type.dtype, " number") : text(type.dtype, type.shape);
}

std::string describe_primitive_attributes(const Node& node) {
  const Attributes attributes = node.attributes;
  const int rank = node.type.shape.size();
  if (node.is(Primitive::constant)) return format_element(attributes[0], node.type.dtype);
  if (node.is(Primitive::permute)) return text(Dims(attributes));
  if (node.is(Primitive::slice) || node.is(Primitive::overwrite)) {
    return text("from ", dims_in(attributes, 0, rank), " by ", dims_in(attributes, 1, rank));
  }
  if (node.is(Primitive::window))
    return text("axis ", attributes[0], " by ", attributes[2], ", ", attributes[3], " apart");
  if (node.is(Primitive::reduce)) {
    return text(name_of(static_cast<Reduction>(attributes[0])), " over ", Dims(attributes.subspan(1)));
  }
  if (node.is(Primitive::scan)) return text(name_of(reduction_of_scan(attributes)), " on axis ", attributes[0]);
  if (node.is(Primitive::concat) || node.is(Primitive::gather)) return text("axis ", attributes[0]);
  if (node.is(Primitive::argsort)) return text("axis ", attributes[0], attributes[1] != 0 ? ", descending" : "");
  if (node.is(Primitive::scatter)) {
    return text(static_cast<ScatterMode>(attributes[1]) == ScatterMode::add ? "add" : "set", " on axis ",
                attributes[0]);
  }
  return "";  // the type says the rest
}

/// Users name operators, and a name must neither start a line of its own nor control a terminal.
std::string on_one_line(std::string_view name) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string shown;
  for (const unsigned char letter : name) {
    if (letter < ' ' || letter == 0x7f) {
      shown += {'\\', 'x', digits[letter / 16], digits[letter % 16]};
    } else {
      shown += static_cast<char>(letter);
    }
  }
  return shown;
}

std::string describe_operation(const Node& node) {
  switch (node.kind) {
    case Node::Kind::input: return text("input ", node.attributes[0]);
    case Node::Kind::result: return text("result ", node.attributes[0]);
    case Node::Kind::composite: return on_one_line(node.callee->name);
    case Node::Kind::primitive: break;
  }
  const std::string attributes = describe_primitive_attributes(node);
  return text(name_of(node.primitive), attributes.empty() ? "" : "{" + attributes + "}");
}

std::string list_values(const NodeList& nodes) {
  std::string list;
  for (const int node : nodes) list += text(list.empty() ? "" : ", ", node == absent ? "none" : text('%', node));
  return list;
}

std::string describe_body(const std::string& heading, const Dag& body) {
  std::string described = text("  ", heading, ":\n");
  std::istringstream lines(to_string(body));
  for (std::string line; std::getline(lines, line);) described += text("    ", line, '\n');
  return described;
}

/// The bodies are much alike, so only the one with most tiles is shown.
std::string describe_loop(const TileLoop& loop) {
  const TileLoop::Body& body = *std::ranges::max_element(loop.bodies, {}, &TileLoop::Body::tile_count);
  return describe_body(text(to_string(loop.tiling), ". For ", heading_of(body)), *body.graph);
}

/// A name must also stay text in a quoted label.
std::string escape_label(std::string_view label) {
  std::string escaped;
  for (const char letter : label) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    if (letter == '&') {
      escaped += "&amp;";
    } else {
      escaped += letter;
    }
  }
  return escaped;
}

}  // namespace

std::string format_element(Bits bits, DType dtype) {
  if (dtype == DType::bool_) return bits != 0 ? "true" : "false";
  if (is_unsigned(dtype)) return text(bits);
  if (is_integer(dtype)) return text(static_cast<std::int64_t>(convert_bits(bits, dtype, DType::int64)));
  return text(std::bit_cast<double>(convert_bits(bits, dtype, DType::float64)));
}

std::string to_string(const Dag& dag) {
  std::ostringstream out;
  const NodeTable uses = dag.use_counts();
  for (int id = 0; id < dag.size(); ++id) {
    const Node& node = dag.nodes[id];
    if (uses[id] == 0) continue;
    out << '%' << id << " = " << describe_operation(node);
    if (!node.operands.empty()) out << '(' << list_values(node.operands) << ')';
    out << " : " << describe_type(node.type) << '\n';
    if (const TileLoop* loop = loop_of(node)) out << describe_loop(*loop);
    const Flow* flow = flow_of(node);
    for (int i = 0; flow != nullptr && i < std::ssize(flow->bodies); ++i)
      out << describe_body(heading_of(*flow, i), *flow->bodies[i]);
  }
  out << "return " << list_values(dag.outputs) << '\n';
  return out.str();
}

std::string to_dot(const Dag& dag) {
  std::ostringstream out;
  out << "digraph onefold {\n  node [shape=box, fontname=monospace];\n";
  const NodeTable uses = dag.use_counts();
  for (int id = 0; id < dag.size(); ++id) {
    const Node& node = dag.nodes[id];
    if (uses[id] == 0) continue;
    out << "  n" << id << " [label=\"" << escape_label(describe_operation(node)) << "\\n"
        << describe_type(node.type) << '"' << (node.kind == Node::Kind::input ? ", shape=ellipse" : "")
        << (node.kind == Node::Kind::composite ? ", style=filled" : "") << "];\n";
    for (const int operand : node.operands) {
      if (operand != absent) out << "  n" << operand << " -> n" << id << ";\n";
    }
  }
  for (std::size_t i = 0; i < dag.outputs.size(); ++i) {
    if (dag.outputs[i] == absent) continue;
    out << "  out" << i << " [label=\"output " << i << "\", shape=ellipse];\n";
    out << "  n" << dag.outputs[i] << " -> out" << i << ";\n";
  }
  out << "}\n";
  return out.str();
}

}  // namespace onefold
