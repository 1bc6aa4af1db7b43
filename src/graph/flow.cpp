#include "graph/flow.h"

#include <array>

namespace onefold {

Dag definition_of(Flow flow, std::span<const ValueType* const> inputs) {
  Dag definition;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i] != nullptr) definition.add({.kind = Node::Kind::input, .type = *inputs[i], .attributes = {i}});
  }
  const Dag& body = *flow.bodies[0];
  for (int i = 0; i < std::ssize(body.outputs); ++i) {
    definition.outputs.push_back(absent);
    if (body.outputs[i] == absent) continue;
    ValueType type = body.nodes[body.outputs[i]].type;
    if (flow.is_stacked(i)) type.shape.insert(0, flow.length);
    check_shape(type.shape);
    definition.outputs.back() = definition.add({.primitive = Primitive::constant, .type = type, .attributes = {0}});
  }
  definition.flow = std::make_shared<const Flow>(std::move(flow));
  return definition;
}

std::string name_of(Flow::Kind kind) {
  return std::array{"scan", "while_loop", "cond", "checkpoint"}[static_cast<int>(kind)];
}

std::string heading_of(const Flow& flow, int number) {
  switch (flow.kind) {
    case Flow::Kind::scan: return text("for each of ", flow.length, " steps", flow.reverse ? ", in reverse" : "");
    case Flow::Kind::while_loop: return "while input 0 is true";
    case Flow::Kind::cond: return text("if input 0 is ", number == 0 ? "false" : "true");
    case Flow::Kind::checkpoint: break;
  }
  return "once";
}

}  // namespace onefold
