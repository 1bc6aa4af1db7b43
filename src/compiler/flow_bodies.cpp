#include "compiler/flow_bodies.h"

#include "compiler/legalize/builder.h"
#include "compiler/pipeline.h"
#include "compiler/schedule/scalar_loop.h"

namespace onefold {
namespace {

/// Of one turn's part of an argument.
Layout part_layout(const Argument& x, bool is_sliced) {
  Layout part{x.layout.shape, x.layout.strides};
  if (x.present && is_sliced) {
    part.shape.erase(0);
    part.strides.erase(0);
  }
  return part;
}

Signature signature_of_a_turn(const ControlFlow& step, const Flow& form) {
  Signature signature;
  for (int i = 0; i < std::ssize(step.operands); ++i)
    signature.inputs.push_back(
        part_layout(i < form.carry_count ? step.results[i] : step.operands[i], form.is_sliced(i)));
  for (int i = 0; i < std::ssize(step.results); ++i) {
    signature.outputs.push_back(part_layout(step.results[i], form.is_stacked(i)));
    signature.output_dtypes.push_back(step.results[i].dtype);
  }
  signature.facts.resize(signature.inputs.size() + signature.outputs.size());
  return signature;
}

bool passes_on(const Dag& body, int carry) {
  const Node& output = body.nodes[body.outputs[carry]];
  if (!output.is(Primitive::stop_gradient)) return false;
  const Node& source = body.nodes[output.operands[0]];
  return source.kind == Node::Kind::input && source.attributes[0] == carry;
}

}  // namespace

void compile_bodies(ControlFlow& step, const Flow& form, const Capabilities& capabilities) {
  const Signature signature = signature_of_a_turn(step, form);
  FlowCode code{.form = form, .alternates = std::vector<bool>(form.carry_count)};
  Builder restoring;
  NodeList restored(step.results.size(), absent);
  for (const std::shared_ptr<const Dag>& given : form.bodies) {
    Dag graph = *given;
    for (int i = form.has_predicate() ? 1 : 0; i < form.carry_count; ++i) {
      if (graph.outputs[i] != absent && passes_on(graph, i)) graph.outputs[i] = absent;
    }
    const NodeList written = graph.outputs;
    Compilation body = compile_body(std::move(graph), signature, capabilities);
    for (int i = 0; i < form.carry_count; ++i) {
      if (written[i] == absent || body.hazards.may_replace(i, static_cast<int>(step.operands.size()) + i)) continue;
      code.alternates[i] = true;
      restored[i] = restoring.input({step.results[i].dtype, step.results[i].layout.shape}, i);
    }
    code.bodies.push_back(std::move(body.steps));
  }
  if (capabilities.scalar_loops && form.is_loop()) code.scalar = as_scalar_loop(step, code);
  if (!code.scalar) code.restoring = compile_body(restoring.finish(restored), signature, capabilities).steps;
  step.code = std::make_shared<const FlowCode>(std::move(code));
}

}  // namespace onefold
