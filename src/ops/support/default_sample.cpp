// The sample of an operator that states none.
#include <algorithm>

#include "graph/primitive_table.h"
#include "onefold/graph.h"
#include "onefold/registry.h"
#include "ops/support/sampling.h"

namespace onefold::sampling {
namespace {

using registry::OperatorInfo;
using registry::Sample;
using registry::Type;

[[noreturn]] void ask_for_sample(const OperatorInfo& info, const std::string& reason) {
  fail(ErrorKind::value, info.name, " needs a sample, because ", reason,
       ". State one at the end of the file in src/ops/ that has its body, as src/ops/support/sampling.h shows: "
       "sample(\"",
       info.name, R"(", {small}, rounded, {{"parameter", value}});)");
}

/// Whether each element stays where it is, given that the result has the operands' shape.
bool keeps_positions(std::string_view primitive_name) {
  using enum Primitive;
  for (int i = 0; i < primitive_count; ++i) {
    const auto primitive = static_cast<Primitive>(i);
    if (name_of(primitive) != primitive_name) continue;
    return is_elementwise(primitive) || primitive == constant || primitive == broadcast || primitive == reshape ||
           primitive == stop_gradient;
  }
  return false;
}

/// Throws if the operator refuses such operands. Nothing is computed.
bool traces_elementwise(const Sample& sample, DType dtype) {
  const DeviceScope on_cpu(Device{});
  const Dims shape{3, 5, 14};
  Tensors operands;
  for (const Operand& operand : sample.operands(shape)) operands.push_back(Tensor::allocate(operand.shape, dtype));
  bool keeps_shape = false;
  const auto function = [&](const Tensors& traced) {
    const Tensor result = sample.call({traced, shape, dtype});
    keeps_shape = result.shape() == shape;
    return Tensors{result};
  };
  const Graph graph = trace(function, operands);
  return keeps_shape && std::ranges::all_of(graph.decompose().operators(), keeps_positions);
}

Accuracy default_accuracy(const OperatorInfo& info, const Sample& sample) {
  std::string refusal;
  for (const DType dtype : {DType::float32, DType::int32, DType::complex64, DType::bool_}) {
    try {
      return traces_elementwise(sample, dtype) ? each_rounded : cancelling;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::trace) return cancelling;  // its shape depends on data
      if (refusal.empty()) refusal = error.what();
    }
  }
  ask_for_sample(info, text("it refuses the default operands (", refusal, ")"));
}

}  // namespace

Sample default_sample(const OperatorInfo& info) {
  std::size_t count = 0;
  for (const registry::Parameter& parameter : info.parameters) {
    if (parameter.default_value != nullptr) continue;
    if (parameter.type != Type::tensor) ask_for_sample(info, text("'", parameter.name, "' has no default"));
    ++count;
  }
  const auto operands = [count](const Dims& shape) { return Operands(count, {shape, small}); };
  Sample sample = bind({.sample = {.operator_name = std::string(info.name), .operands = operands}}, info);
  sample.accuracy = default_accuracy(info, sample);
  return sample;
}

}  // namespace onefold::sampling
