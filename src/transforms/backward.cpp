#include "transforms/backward.h"

#include "onefold/ops/complex.h"
#include "onefold/ops/reduction.h"
#include "transforms/dispatch.h"
#include "transforms/tape.h"

// A backward composite takes (inputs..., outputs..., gradients...). Its attributes are the forward ones, then a flag
// for each input whose gradient is needed, then the number of inputs.

namespace onefold {
namespace {

Backward unpack(std::span<const Tensor> tensors, Attributes attributes) {
  const auto inputs = static_cast<std::size_t>(attributes.back());
  const std::size_t outputs = (tensors.size() - inputs) / 2;
  const Attributes needed = attributes.last(inputs + 1).first(inputs);
  return {tensors.last(outputs), tensors.subspan(inputs, outputs), tensors.first(inputs),
          attributes.first(attributes.size() - inputs - 1), std::vector<bool>(needed.begin(), needed.end())};
}

/// Runs the body again under a tape. Where the forward pass is in the same graph, the repeated work is merged with it.
Tensors derive(const Operator::Body& body, const Backward& call) {
  Tape tape;
  tape.run([&](const Tensors& inputs) { return body(inputs, call.attributes); }, call.inputs, call.needed);
  return tape.pull_back(call.gradients);
}

Tensors apply_rule(const Operator::Rule& rule, const Backward& call) {
  Tensors gradients = rule(call);
  check(gradients.size() == call.inputs.size(), ErrorKind::value, "the rule must give a gradient for each of its ",
        call.inputs.size(), " tensor arguments, got ", gradients.size());
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    gradients[i] = call.needed[i] && gradients[i].defined() ? fit_gradient(gradients[i], call.inputs[i]) : Tensor();
  }
  return gradients;
}

}  // namespace

Tensor fit_gradient(const Tensor& gradient, const Tensor& input) {
  const Dims& shape = input.shape();
  const int added = gradient.ndim() - shape.size();
  check(added >= 0, ErrorKind::shape, "a gradient of shape ", gradient.shape(), " does not fit shape ", shape);
  Dims stretched;
  for (int axis = 0; axis < gradient.ndim(); ++axis) {
    const std::int64_t size = axis < added ? 1 : shape[axis - added];
    if (size == gradient.shape()[axis]) continue;
    check(size == 1, ErrorKind::shape, "a gradient of shape ", gradient.shape(), " does not fit shape ", shape);
    stretched.push_back(axis);
  }
  Tensor fitted = is_complex(gradient.dtype()) && !is_complex(input.dtype()) ? real(gradient) : gradient;
  if (!stretched.empty()) fitted = sum(fitted, stretched, true);
  if (added > 0) fitted = primitive::reshape(fitted, shape);
  return primitive::cast(fitted, input.dtype(), CastMode::promotion);
}

std::shared_ptr<const OperatorState> make_backward(const OperatorState& forward) {
  auto backward = std::make_shared<OperatorState>();
  backward->name = forward.name + "_backward";
  backward->transparent = forward.transparent;
  backward->may_omit_outputs = true;
  backward->has_borrowed_name = forward.graph || forward.has_borrowed_name;
  backward->body = [body = forward.body, rule = forward.rule](std::span<const Tensor> tensors, Attributes attributes) {
    const Backward call = unpack(tensors, attributes);
    return rule ? apply_rule(rule, call) : derive(body, call);
  };
  return backward;
}

std::pair<Tensors, Key> backward_arguments(const Backward& call) {
  Tensors tensors;
  tensors.reserve(call.inputs.size() + call.outputs.size() + call.gradients.size());
  tensors.insert(tensors.end(), call.inputs.begin(), call.inputs.end());
  tensors.insert(tensors.end(), call.outputs.begin(), call.outputs.end());
  tensors.insert(tensors.end(), call.gradients.begin(), call.gradients.end());
  Key attributes(call.attributes.begin(), call.attributes.end());
  attributes.insert(attributes.end(), call.needed.begin(), call.needed.end());
  attributes.push_back(std::ssize(call.inputs));
  return {std::move(tensors), std::move(attributes)};
}

void fail_as_written(const OperatorState& op) {
  fail(ErrorKind::state, op.name,
       ": a tensor that its gradient needs was written to after the call: give the call a copy, or write later");
}

Tensors input_gradients(const OperatorState& op, const Backward& call, WriteLog::Time time) {
  if (op.is_transfer) return op.rule(call);
  if (op.primitive) {
    const DeviceScope scope(device_of_call(call.gradients));  // for the zeros that a rule makes
    return primitive_gradients(*op.primitive, call);
  }
  const auto [tensors, attributes] = backward_arguments(call);
  if (time != WriteLog::now()) {
    const auto callee = op.backward().callee(tensors, attributes, device_of_call(tensors));
    if (WriteLog::any_written_since(time, callee->definition->captures)) fail_as_written(op);
  }
  Tensors gradients(call.inputs.size());
  op.backward().call(tensors, attributes, gradients);
  return gradients;
}

}  // namespace onefold
