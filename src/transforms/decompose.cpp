#include "transforms/decompose.h"

#include <algorithm>

#include "compiler/legalize/half_types.h"
#include "graph/tile_loop.h"
#include "transforms/dispatch.h"
#include "transforms/replay.h"

namespace onefold {
namespace {

/// Rounds each value that is held as float32 to the half type of its node.
Tensors rounded(Tensors values, const Dag& dag, const NodeList& nodes) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!values[i].defined()) continue;
    const DType dtype = dag.nodes[nodes[i]].type.dtype;
    if (values[i].dtype() != dtype) values[i] = primitive::cast(values[i], dtype);
  }
  return values;
}

/// A primitive inside `depth` composites.
Tensor call_wide(const Dag& dag, const Node& node, Tensors operands, int depth) {
  if (node.is(Primitive::cast)) {
    if (stops_at_float32(dag, node, operands[0].dtype(), depth)) return primitive::cast(operands[0], DType::float32);
  } else if (node.is(Primitive::bitcast)) {
    operands = rounded(std::move(operands), dag, node.operands);
  } else if (computes(node) || std::ranges::count(operands, DType::float32, &Tensor::dtype) > 0) {
    for (Tensor& x : operands) {
      if (is_half(x.dtype())) x = primitive::cast(x, DType::float32);
    }
  }
  Tensor result;
  dispatch(primitive_operator(node.primitive), operands, node.attributes, {&result, 1});
  return result;
}

/// A loop or a flow is no composite of primitives, and a fold would have no derivative without the composite around it.
bool is_indivisible(const Dag& definition) {
  const auto is_fold = [](const Node& node) { return loop_of(node) != nullptr && !loop_of(node)->sums; };
  return definition.loop || definition.flow || std::ranges::any_of(definition.nodes, is_fold);
}

Tensors expand(const Dag& dag, std::span<const Tensor> inputs, int depth, const std::vector<std::string>& keep) {
  return replay(dag, inputs, [&](const Node& node, const Tensors& operands, std::span<Tensor> results) {
    if (node.kind != Node::Kind::composite) {
      if (depth > 0) results[0] = call_wide(dag, node, operands, depth);
      return depth > 0;
    }
    const Dag& definition = *node.callee->definition;
    if (is_indivisible(definition) || std::ranges::find(keep, node.callee->name) != keep.end()) {
      Tensors arguments = rounded(operands, dag, node.operands);
      arguments.resize(arguments.size() - definition.captures.size());
      dispatch(*node.callee->op, arguments, node.attributes, results);
      return true;
    }
    const Tensors wide = expand(definition, operands, node.callee->transparent ? depth : depth + 1, keep);
    std::ranges::copy(depth == 0 ? rounded(wide, definition, definition.outputs) : wide, results.begin());
    return true;
  });
}

}  // namespace

Tensors replay_decomposed(const Dag& dag, std::span<const Tensor> inputs, bool transparent,
                          const std::vector<std::string>& keep) {
  return rounded(expand(dag, inputs, transparent ? 0 : 1, keep), dag, dag.outputs);
}

}  // namespace onefold
