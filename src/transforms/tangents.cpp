#include "transforms/tangents.h"

#include "onefold/control_flow.h"
#include "onefold/ops/creation.h"
#include "transforms/batching.h"
#include "transforms/dispatch.h"
#include "transforms/flow_calls.h"
#include "transforms/replay.h"
#include "transforms/tape.h"

// Throughout, an undefined tangent is zero.

namespace onefold {
namespace {

using Flags = std::vector<bool>;

Jvp push_forward(const Dag& dag, const Tensors& inputs, const Tensors& tangents);

Flags which_defined(const Tensors& tensors) {
  Flags flags;
  for (const Tensor& x : tensors) flags.push_back(x.defined());
  return flags;
}

/// The values in [begin, end), and then the tangents of those that `has_tangent` marks.
Tensors packed(const Jvp& pairs, const Flags& has_tangent, std::size_t begin, std::size_t end) {
  Tensors all = part_of(pairs.outputs, begin, end);
  for (std::size_t i = begin; i < end; ++i) {
    const Tensor& tangent = pairs.tangents[i];
    const Tensor& value = pairs.outputs[i];
    if (has_tangent[i]) all.push_back(tangent.defined() ? primitive::cast(tangent, value.dtype()) : zeros_like(value));
  }
  return all;
}

/// The inverse, into `pairs`.
void unpack(const Tensors& all, const Flags& has_tangent, std::size_t begin, std::size_t end, Jvp& pairs) {
  for (std::size_t i = begin, next = end - begin; i < end; ++i) {
    pairs.outputs[i] = all[i - begin];
    pairs.tangents[i] = has_tangent[i] ? all[next++] : Tensor();
  }
}

/// The same loop, which also carries and stacks tangents.
Jvp through_loop(const Flow& flow, const Jvp& inputs) {
  const std::size_t carries = flow.carry_count;
  const std::size_t count = flow.bodies[0]->outputs.size();
  Flags of_inputs = which_defined(inputs.tangents);
  Flags of_results;
  const auto step = [&](const Tensors& carry, const Tensors& x) {
    Jvp given = inputs;
    unpack(carry, of_inputs, 0, carries, given);
    unpack(x, of_inputs, carries, flow.first_whole(), given);
    const Jvp next = push_forward(*flow.bodies[0], given.outputs, given.tangents);
    of_results = which_defined(next.tangents);
    return Scanned{packed(next, of_inputs, 0, carries), packed(next, of_results, carries, count)};
  };
  const Tensors xs = packed(inputs, of_inputs, carries, flow.first_whole());
  Tensors init;
  // A carry may gain a tangent in any turn.
  for (Flags before; before != of_inputs;) {
    before = of_inputs;
    Tensors types = init = packed(inputs, of_inputs, 0, carries);
    for (const Tensor& x : xs) types.push_back(item_of(x));
    probe(types, [&](const Tensors& all) { step(all, part_of(all, init.size(), all.size())); });
    for (std::size_t i = 0; i < carries; ++i) of_inputs[i] = of_inputs[i] || of_results[i];
  }
  const auto guard = [](const Tensors& carry) { return carry[0]; };
  const auto body = [&](const Tensors& carry) { return step(carry, {}).carry; };
  const Scanned last =
      flow.has_predicate() ? Scanned{while_loop(guard, body, init)} : scan(step, init, xs, {flow.length, flow.reverse});
  Jvp results{Tensors(count), Tensors(count)};
  unpack(last.carry, of_inputs, 0, carries, results);
  unpack(last.ys, of_results, carries, count, results);
  return results;
}

Jvp through_branches(const Flow& flow, const Jvp& inputs) {
  const std::size_t count = flow.bodies[0]->outputs.size();
  Flags has_tangent(count);
  const auto branches = [&] {
    std::vector<Jvp> by_branch;
    for (const std::shared_ptr<const Dag>& body : flow.bodies) {
      const Jvp& given = by_branch.emplace_back(push_forward(*body, inputs.outputs, inputs.tangents));
      for (std::size_t i = 0; i < count; ++i) has_tangent[i] = has_tangent[i] || given.tangents[i].defined();
    }
    Tensors all;
    for (const Jvp& given : by_branch) all = joined(all, packed(given, has_tangent, 0, count));
    return all;
  };
  const Tensors all = call_branches(flow.has_predicate() ? inputs.outputs[0] : Tensor(), branches, inputs.outputs);
  Jvp results{Tensors(count), Tensors(count)};
  unpack(all, has_tangent, 0, count, results);
  return results;
}

/// By the pullback of its pullback, as `jvp` does for a whole function.
Jvp through_call(const Node& node, const Jvp& inputs) {
  const Dag* definition = node.kind == Node::Kind::composite ? node.callee->definition.get() : nullptr;
  const auto call = [&](const Tensors& operands) {
    Tensors results(definition != nullptr ? definition->outputs.size() : 1);
    dispatch(definition != nullptr ? *node.callee->op : primitive_operator(node.primitive),
             std::span(operands).first(operands.size() - (definition != nullptr ? definition->captures.size() : 0)),
             node.attributes, results);
    return results;
  };
  Tape tape;
  const Tensors results = tape.run(call, inputs.outputs, which_defined(inputs.tangents));
  Tensors seeds;
  for (const Tensor& y : results) seeds.push_back(tape.watches(y) ? zeros_like(y) : Tensor());
  Tape transposed;
  transposed.run([&](const Tensors& gradients) { return tape.pull_back(gradients); }, seeds, which_defined(seeds));
  return {results, transposed.pull_back(inputs.tangents)};
}

Jvp through(const Node& node, const Jvp& inputs) {
  if (const Flow* flow = flow_of(node))
    return flow->is_loop() ? through_loop(*flow, inputs) : through_branches(*flow, inputs);
  try {
    return through_call(node, inputs);
  } catch (const NoReverseMode&) {
    if (node.callee->op->rule) throw;  // its definition does not say what its derivative is
    return push_forward(*node.callee->definition, inputs.outputs, inputs.tangents);
  }
}

Jvp push_forward(const Dag& dag, const Tensors& inputs, const Tensors& tangents) {
  Tensors by_node(dag.nodes.size());
  for (int id = 0; id < dag.size(); ++id) {
    if (dag.nodes[id].kind == Node::Kind::input) by_node[id] = tangents[dag.nodes[id].attributes[0]];
  }
  const auto tangents_at = [&](const NodeList& nodes) {
    Tensors found;
    for (const int node : nodes) found.push_back(node == absent ? Tensor() : by_node[node]);
    return found;
  };
  Tensors outputs = replay(dag, inputs, [&](const Node& node, const Tensors& operands, std::span<Tensor> results) {
    const Jvp given{operands, tangents_at(node.operands)};
    if (std::ranges::none_of(given.tangents, &Tensor::defined)) return false;
    const Jvp found = through(node, given);
    std::ranges::copy(found.outputs, results.begin());
    std::ranges::copy(found.tangents, by_node.begin() + (&node - dag.nodes.data()));
    return true;
  });
  return {std::move(outputs), tangents_at(dag.outputs)};
}

}  // namespace

NoReverseMode::NoReverseMode()
    : Error(ErrorKind::value,
            "a gradient cannot go back through a while_loop, since the count of its steps is not known: use jvp, or a "
            "scan of the most steps with a cond in it, or give the loop a rule with custom_vjp") {}

Jvp jvp_by_nodes(const Function& function, const Tensors& primals, const Tensors& tangents) {
  const auto on_arrays = [&](const Tensors& inputs) {
    Tensors results = function(inputs);
    for (Tensor& result : results) result = asarray(result);
    return results;
  };
  const DeviceScope scope(device_of_call(primals));
  Jvp given{primals, tangents};
  for (std::size_t i = 0; i < primals.size(); ++i) {
    given.outputs[i] = asarray(primals[i]);
    if (tangents[i].defined()) given.tangents[i] = asarray(tangents[i], given.outputs[i].dtype());
  }
  const TracedBody body = trace_body(on_arrays, given.outputs, given.outputs);
  Jvp results = push_forward(body.graph, joined(given.outputs, body.captures),
                             joined(given.tangents, Tensors(body.captures.size())));
  for (std::size_t i = 0; i < results.outputs.size(); ++i) {
    const Tensor& y = results.outputs[i];
    if (!results.tangents[i].defined())
      results.tangents[i] = zeros_like(y, is_inexact(y.dtype()) ? y.dtype() : DType::float32);
  }
  return results;
}

}  // namespace onefold
