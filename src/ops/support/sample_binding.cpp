// Turns a statement's operands and named arguments into a call through the registry.
#include <algorithm>

#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "onefold/registry.h"
#include "ops/support/sampling.h"

namespace onefold::sampling {
namespace {

using registry::OperatorInfo;
using registry::Parameter;
using registry::Type;
using registry::Value;

/// Visits an `Argument` for a parameter of `type`.
struct ToValue {
  Type type;
  const SampleCall& call;

  Value operator()(const auto& value) const { return value; }
  Value operator()(Placeholder which) const { return which == case_shape ? Value(call.shape) : Value(call.dtype); }
  Value operator()(OperandAt at) const {
    const Tensor& operand = call.operands.at(at.position);
    return type == Type::tensors ? Value(Tensors{operand}) : Value(operand);
  }
};

bool writes_in_place(const OperatorInfo& info) {
  return info.result == Type::none || std::ranges::count(info.parameters, registry::Use::written, &Parameter::use) > 0;
}

/// The operands that no argument names, in order.
Tensors in_turn(const std::vector<Argument>& arguments, const Tensors& operands) {
  Tensors rest = operands;
  for (const Argument& argument : arguments) {
    if (const auto* at = std::get_if<OperandAt>(&argument.value)) rest.at(at->position) = {};
  }
  std::erase_if(rest, [](const Tensor& operand) { return !operand.defined(); });
  return rest;
}

Value call_by_name(const OperatorInfo& info, const std::vector<Argument>& arguments, const SampleCall& call) {
  const Tensors operands = in_turn(arguments, call.operands);
  auto next = operands.begin();
  std::vector<registry::Keyword> keywords;
  for (const Parameter& parameter : info.parameters) {
    const auto named = std::ranges::find(arguments, parameter.name, &Argument::parameter);
    if (named != arguments.end()) {
      keywords.push_back({parameter.name, std::visit(ToValue{parameter.type, call}, named->value)});
    } else if (next != operands.end() && parameter.type == Type::tensors) {
      keywords.push_back({parameter.name, Tensors(std::exchange(next, operands.end()), operands.end())});
    } else if (next != operands.end() && (parameter.type == Type::tensor || parameter.type == Type::count)) {
      keywords.push_back({parameter.name, *next++});
    }
  }
  check(next == operands.end(), ErrorKind::value, info.name, ": its sample has more operands than it takes");
  return info({}, keywords, call.out);
}

Tensor perform(const Statement& statement, const OperatorInfo& info, const SampleCall& call) {
  Tensors operands = call.operands;
  if (statement.prepare != nullptr) operands.at(0) = statement.prepare(operands.at(0));
  if (writes_in_place(info)) {
    for (Tensor& operand : operands) operand = copy(stop_gradient(operand));
    call_by_name(info, statement.arguments, {operands, call.shape, call.dtype});
    return stack(operands, 0, call.out);
  }
  const Value result = call_by_name(info, statement.arguments, {operands, call.shape, call.dtype, call.out});
  const auto* const several = std::get_if<Tensors>(&result);
  if (several == nullptr) return std::get<Tensor>(result);
  if (!statement.result_position) return concat(*several, std::nullopt);
  return (*several)[normalize_axis(*statement.result_position, static_cast<int>(several->size()))];
}

}  // namespace

registry::Sample bind(const Statement& statement, const OperatorInfo& info) {
  for (const Argument& argument : statement.arguments) {
    check(std::ranges::count(info.parameters, argument.parameter, &Parameter::name) == 1, ErrorKind::value, info.name,
          ": its sample names '", argument.parameter, "', which is not one of its parameters");
  }
  registry::Sample sample = statement.sample;
  sample.has_out = info.has_out || writes_in_place(info);
  if (!sample.call) sample.call = [statement, &info](const SampleCall& call) { return perform(statement, info, call); };
  return sample;
}

}  // namespace onefold::sampling
