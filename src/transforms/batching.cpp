#include "transforms/batching.h"

#include "onefold/ops/manipulation.h"
#include "transforms/backward.h"
#include "transforms/dispatch.h"
#include "transforms/flow_calls.h"
#include "transforms/replay.h"
#include "transforms/tile_loops.h"

namespace onefold {
namespace {

Dims after(std::int64_t first, Dims rest) {
  rest.insert(0, first);
  return rest;
}

/// The attributes of a primitive whose operands all gain the batch's axis.
Key batched_attributes(const Node& node, std::int64_t batch_size) {
  Key attributes = node.attributes;
  const auto prepend_to_lists = [&](const Dims& firsts) {
    const std::int64_t length = std::ssize(attributes) / firsts.size();
    for (int list = firsts.size() - 1; list >= 0; --list)
      attributes.insert(attributes.begin() + list * length, {firsts[list]});
  };
  if (node.is(Primitive::reshape) || node.is(Primitive::broadcast)) prepend_to_lists({batch_size});
  if (node.is(Primitive::slice)) prepend_to_lists({0, 1, batch_size});
  if (node.is(Primitive::overwrite)) prepend_to_lists({0, 1});
  if (node.is(Primitive::permute)) prepend_to_lists({-1});
  if (node.is(Primitive::permute) || node.is(Primitive::reduce)) {
    for (std::int64_t& axis : std::span(attributes).subspan(node.is(Primitive::reduce) ? 1 : 0)) ++axis;
  }
  if (node.is(Primitive::window) || node.is(Primitive::concat) || node.is(Primitive::gather) ||
      node.is(Primitive::scatter) || node.is(Primitive::scan) || node.is(Primitive::argsort)) {
    ++attributes[0];
  }
  return attributes;
}

/// `work`, on `x` with its batch laid end to end along `axis`. An operand that the items share is then not repeated,
/// and nor is its gradient.
template <class Work>
Tensor end_to_end(const Tensor& x, int axis, Dims item_result, const Work& work) {
  Dims joined = item_of(x).shape();
  joined[axis] *= x.shape(0);
  item_result.insert(axis, x.shape(0));
  return moveaxis(primitive::reshape(work(primitive::reshape(moveaxis(x, 0, axis), joined)), item_result), axis, 0);
}

/// The operands of a primitive all have one `rank`.
Tensor batched_primitive(const Node& node, Tensors operands, int rank, std::int64_t batch_size) {
  const Tensor& a = operands.front();
  const Tensor& b = operands.back();
  const Dims& shape = node.type.shape;
  if (node.is(Primitive::gather) && a.ndim() == rank) {
    const auto axis = static_cast<int>(node.attributes[0]);
    return end_to_end(b, axis, shape, [&](const Tensor& index) { return primitive::gather(a, index, axis); });
  }
  if (node.is(Primitive::matmul) && b.ndim() == rank) {
    return end_to_end(a, shape.size() - 2, shape, [&](const Tensor& rows) { return primitive::matmul(rows, b); });
  }
  if (node.is(Primitive::matmul) && a.ndim() == rank) {
    return end_to_end(b, shape.size() - 1, shape, [&](const Tensor& columns) { return primitive::matmul(a, columns); });
  }
  for (Tensor& operand : operands) operand = with_batch(operand, rank, batch_size);
  if (node.is(Primitive::broadcast)) {
    Dims aligned = a.shape();
    while (aligned.size() <= shape.size()) aligned.insert(1, 1);
    operands[0] = primitive::reshape(a, aligned);
  }
  Tensor result;
  dispatch(primitive_operator(node.primitive), operands, batched_attributes(node, batch_size), {&result, 1});
  return result;
}

void call_batched(const OperatorState& op, std::span<const Tensor> inputs, Attributes attributes, const Key& flags,
                  std::int64_t batch_size, std::span<Tensor> results) {
  Key all(attributes.begin(), attributes.end());
  all.insert(all.end(), flags.begin(), flags.end());
  all.push_back(batch_size);
  op.batched().call(inputs, all, results);
}

/// The attributes of a batched composite.
struct Batch {
  Batch(Attributes all, std::size_t input_count)
      : attributes(all.first(all.size() - input_count - 1)),
        flags(all.last(input_count + 1).first(input_count)),
        size(all.back()) {}

  Attributes attributes;
  Attributes flags;
  std::int64_t size;
};

Tensors batched_body(const OperatorState& single, std::span<const Tensor> inputs, Attributes attributes) {
  const Batch batch(attributes, inputs.size());
  Tensors items(inputs.begin(), inputs.end());
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (batch.flags[i] != 0) items[i] = item_of(items[i]);
  }
  const std::shared_ptr<const Dag> definition = single.callee(items, batch.attributes, default_device())->definition;
  single.run_number_checks(items, batch.attributes, default_device());
  Tensors all(inputs.begin(), inputs.end());
  all.insert(all.end(), definition->captures.begin(), definition->captures.end());
  Tensors results = replay_batched(*definition, all, batch.size);
  // A rule runs once for each item, so a result that they shared would pass its gradient back that many times.
  for (std::size_t i = 0; single.rule && i < results.size(); ++i) {
    if (results[i].is_number()) continue;
    results[i] = with_batch(results[i], definition->nodes[definition->outputs[i]].type.shape.size(), batch.size);
  }
  return results;
}

Tensors batched_rule(const OperatorState& single, const Backward& call) {
  const Batch batch(call.attributes, call.inputs.size());
  Key flags(batch.flags.begin(), batch.flags.end());
  for (const std::span<const Tensor> tensors : {call.outputs, call.gradients}) {
    for (const Tensor& x : tensors) flags.push_back(x.defined() && !x.is_number() ? 1 : 0);
  }
  Backward of_item = call;
  of_item.attributes = batch.attributes;
  const auto [tensors, attributes] = backward_arguments(of_item);
  Tensors gradients(call.inputs.size());
  call_batched(single.backward(), tensors, attributes, flags, batch.size, gradients);
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].defined())
      gradients[i] = with_batch(gradients[i], call.inputs[i].ndim() - static_cast<int>(flags[i]), batch.size);
  }
  return gradients;
}

}  // namespace

Tensor with_batch(const Tensor& x, int rank, std::int64_t batch_size) {
  if (x.ndim() > rank) return x;
  return primitive::broadcast(x.is_number() ? primitive::cast(x, x.dtype()) : x, after(batch_size, x.shape()));
}

Tensor item_of(const Tensor& x) {
  Dims shape = x.shape();
  shape.erase(0);
  return make_tensor({.type = {x.dtype(), shape}, .device = x.device()});
}

Tensors replay_batched(const Dag& dag, std::span<const Tensor> inputs, std::int64_t batch_size) {
  return replay(dag, inputs, [&](const Node& node, const Tensors& operands, std::span<Tensor> results) {
    const auto rank_of = [&](std::size_t i) { return dag.nodes[node.operands[i]].type.shape.size(); };
    Key flags;
    for (std::size_t i = 0; i < operands.size(); ++i)
      flags.push_back(operands[i].defined() && operands[i].ndim() > rank_of(i) ? 1 : 0);
    if (std::ranges::count(flags, 1) == 0) return false;
    if (node.kind == Node::Kind::primitive) {
      results[0] = batched_primitive(node, operands, rank_of(0), batch_size);
    } else if (const TileLoop* loop = loop_of(node)) {
      std::ranges::copy(batched_loop(*loop, operands, flags, batch_size), results.begin());
    } else if (const Flow* flow = flow_of(node)) {
      std::ranges::copy(batched_flow(*flow, operands, flags, batch_size), results.begin());
    } else {
      flags.resize(operands.size() - node.callee->definition->captures.size());
      call_batched(*node.callee->op, std::span(operands).first(flags.size()), node.attributes, flags, batch_size,
                   results);
    }
    return true;
  });
}

std::shared_ptr<const OperatorState> make_batched(const OperatorState& single) {
  // A copy, since `single` owns the result and may not outlive it.
  const auto copy = std::make_shared<OperatorState>();
  const auto batched = std::make_shared<OperatorState>();
  copy->name = single.name;
  copy->body = single.body;
  copy->rule = single.rule;
  copy->graph = single.graph;
  copy->has_borrowed_name = single.has_borrowed_name;
  batched->has_borrowed_name = single.graph || single.has_borrowed_name;
  batched->transparent = copy->transparent = single.transparent;
  batched->may_omit_outputs = copy->may_omit_outputs = single.may_omit_outputs;
  batched->name = text("vmap(", single.name, ')');  // which no vendor takes for the operator itself
  batched->body = [copy](std::span<const Tensor> inputs, Attributes attributes) {
    return batched_body(*copy, inputs, attributes);
  };
  if (single.rule) batched->rule = [copy](const Backward& call) { return batched_rule(*copy, call); };
  return batched;
}

}  // namespace onefold
