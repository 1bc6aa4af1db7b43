#include "graph/trace.h"

#include <cstring>

#include "graph/call_site.h"

namespace onefold {
namespace {

constexpr std::size_t usual_node_count = 4;

}  // namespace

Trace::Trace(std::span<const Tensor> arguments, const Trace* enclosing) : enclosing_(enclosing) {
  dag_.nodes.reserve(usual_node_count);
  stand_ins_.reserve(arguments.size());
  for (const Tensor& argument : arguments) {
    const int position = static_cast<int>(stand_ins_.size());
    stand_ins_.push_back(argument.defined() ? stand_in(add_input(value_of(argument).type, position)) : Tensor());
  }
}

Tensor Trace::stand_in(int node) const {
  const ValueType& type = dag_.nodes[node].type;
  return make_stand_in(type, type.number ? Device() : device_, id_, node);
}

std::shared_ptr<const CallSite> Trace::call_site() const {
  return locates_calls_ ? current_call_site() : stated_call_site();
}

int Trace::add_input(const ValueType& type, int position) {
  return dag_.add({.kind = Node::Kind::input, .type = type, .attributes = {position}});
}

int Trace::add_number(DType dtype, const std::byte* data) {
  const ValueType type{dtype, {}, true};
  if (!is_complex(dtype)) {
    std::int64_t bits = 0;
    std::memcpy(&bits, data, size_of(dtype));
    return dag_.add({.primitive = Primitive::constant, .type = type, .attributes = {bits}});
  }
  // A constant holds one real element.
  const DType part = real_dtype(dtype);
  const int both = dag_.add({.primitive = Primitive::complex,
                             .type = {dtype},
                             .operands = {add_number(part, data), add_number(part, data + size_of(part))}});
  return dag_.add({.primitive = Primitive::cast,
                   .type = type,
                   .operands = {both},
                   .attributes = {static_cast<int>(dtype), static_cast<int>(CastMode::number)}});
}

int Trace::node_of(const Tensor& tensor) {
  if (!tensor.defined()) return absent;
  const Value& value = value_of(tensor);
  if (value.trace == id_) return value.node;
  if (value.trace == 0 && value.type.number) return add_number(value.type.dtype, value.data);
  for (const Trace* outer = this; value.trace != 0 && value.trace != outer->id_; outer = outer->enclosing_) {
    if (outer->enclosing_ == nullptr) fail_escaped(value.type);
  }
  const auto [entry, is_new] = captured_.try_emplace(&tensor.state());
  if (is_new) {
    entry->second = add_input(value.type, static_cast<int>(stand_ins_.size() + dag_.captures.size()));
    dag_.captures.push_back(tensor);
  }
  return entry->second;
}

NodeList Trace::nodes_of(std::span<const Tensor> tensors) {
  NodeList nodes;
  for (const Tensor& tensor : tensors) nodes.push_back(node_of(tensor));
  return nodes;
}

Tensor Trace::add_primitive(Primitive primitive, std::span<const Tensor> operands, Attributes attributes) {
  return stand_in(dag_.add({.primitive = primitive,
                            .type = infer_type(primitive, operands, attributes),
                            .operands = nodes_of(operands),
                            .attributes = attributes,
                            .site = call_site()}));
}

void Trace::add_composite(std::shared_ptr<const Callee> callee, std::span<const Tensor> operands, Attributes attributes,
                          std::span<Tensor> results) {
  const Dag& definition = *callee->definition;
  Node call{.kind = Node::Kind::composite,
            .operands = nodes_of(operands),
            .attributes = attributes,
            .callee = std::move(callee),
            .site = call_site()};
  if (call.site) {
    auto located = std::make_shared<Callee>(*call.callee);
    located->site = call.site;
    call.callee = std::move(located);
  }
  for (const Tensor& capture : definition.captures) call.operands.push_back(node_of(capture));
  const int first = dag_.add_call(std::move(call));
  for (int i = 0; i < std::ssize(results); ++i) {
    if (definition.outputs[i] != absent) results[i] = stand_in(first + i);
  }
}

std::vector<int> Trace::written_arguments() const {
  std::vector<int> written;
  for (int position = 0; position < std::ssize(stand_ins_); ++position) {
    const Tensor& argument = stand_ins_[position];
    if (argument.defined() && dag_.nodes[value_of(argument).node].kind != Node::Kind::input)
      written.push_back(position);
  }
  return written;
}

Dag Trace::finish(std::span<const Tensor> outputs) {
  std::ranges::for_each(outputs, check_up_to_date);
  dag_.outputs = nodes_of(outputs);
  // The graph will be cached, and memory that stays in use costs page faults.
  dag_.nodes.shrink_to_fit();
  return std::move(dag_);
}

ValueType infer_type(Primitive primitive, std::span<const Tensor> operands, Attributes attributes) {
  if (primitive == Primitive::cast) check_conversion(operands[0].dtype(), static_cast<DType>(attributes[0]));
  if (operands.size() == 1) return infer_type(primitive, {&value_of(operands[0]).type, 1}, attributes);
  SmallVector<ValueType, 3> types;
  for (const Tensor& operand : operands) types.push_back(value_of(operand).type);
  return infer_type(primitive, types, attributes);
}

void fail_escaped(const ValueType& type) {
  fail(ErrorKind::trace, "a traced ", type.dtype, type.shape,
       " tensor was used outside the composite or compiled function that made it: return it instead");
}

}  // namespace onefold
