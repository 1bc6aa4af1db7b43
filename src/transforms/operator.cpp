#include <array>

#include "transforms/backward.h"
#include "transforms/batching.h"
#include "transforms/built_in.h"
#include "transforms/dispatch.h"
#include "transforms/number_checks.h"

namespace onefold {

Operator::Operator(std::string name, Body body, Rule rule) {
  check(body != nullptr, ErrorKind::value, name, ": an operator needs a body");
  const auto state = std::make_shared<OperatorState>();
  state->name = std::move(name);
  state->has_borrowed_name = shadows_built_in(*this, state->name);
  state->body = std::move(body);
  state->rule = std::move(rule);
  state_ = state;
}

const std::string& Operator::name() const { return state_->name; }

void Operator::call(std::span<const Tensor> inputs, Attributes attributes, std::span<Tensor> outputs) const {
  state_->call(inputs, attributes, outputs);
}

void OperatorState::call(std::span<const Tensor> inputs, Attributes attributes, std::span<Tensor> outputs) const {
  const auto check_numbers = [&] { run_number_checks(inputs, attributes, device_of_call(inputs, outputs)); };
  const bool has_checks = has_number_checks();
  if (has_checks) [[unlikely]]
    check_numbers();
  dispatch(*this, inputs, attributes, outputs);
  if (!has_checks && has_number_checks()) [[unlikely]]
    check_numbers();  // this call has traced the body
}

void append_types(Key& key, std::span<const Tensor> tensors) {
  key.push_back(std::ssize(tensors));
  for (const Tensor& tensor : tensors) {
    if (!tensor.defined()) {
      key.push_back(absent);
      continue;
    }
    const ValueType& type = value_of(tensor).type;
    std::int64_t* next = key.extend(1 + type.shape.size());
    *next++ = summary_of(type);
    for (const std::int64_t size : type.shape) *next++ = size;
  }
}

OperatorState::Definition OperatorState::trace_definition(std::span<const Tensor> inputs, Attributes attributes,
                                                          Device device) const {
  TraceScope scope(inputs, device);
  NumberCheckScope check_scope(NumberCheckScope::Arithmetic::ieee);
  Trace& trace = scope.trace();
  Tensors outputs = primitive ? Tensors{trace.add_primitive(*primitive, trace.stand_ins(), attributes)}
                              : body(trace.stand_ins(), attributes);
  check(trace.written_arguments().empty(), ErrorKind::trace, "a composite cannot write to its arguments");
  check(may_omit_outputs || std::ranges::all_of(outputs, &Tensor::defined), ErrorKind::value,
        "a composite cannot return an undefined tensor");
  auto [dag, checks] = check_scope.finish(trace, std::move(outputs));
  check(std::ranges::none_of(dag.captures, is_recorded), ErrorKind::trace,
        "it uses a tensor of an enclosing grad or trace without being given it: pass it as an argument");
  dag.captures = snapshots(dag.captures);  // sharing their memory keeps a later grad from replacing their values
  if (!checks.empty()) has_number_checks_ = true;
  return {std::make_shared<const Dag>(std::move(dag)),
          checks.empty() ? nullptr : std::make_shared<const NumberChecks>(std::move(checks))};
}

OperatorState::Definition OperatorState::definition_for(std::span<const Tensor> inputs, Attributes attributes,
                                                        Device device) const {
  if (graph) return {graph, nullptr};
  Key key{reinterpret_cast<std::intptr_t>(&device.state())};
  append_types(key, inputs);
  key.append(attributes.begin(), attributes.end());
  decltype(definitions_)::Dropped dropped;  // freeing what they captured may run the user's code
  {
    const std::lock_guard lock(mutex_);
    if (const Definition* known = definitions_.find(key, &dropped)) return *known;
  }
  Definition definition = take_blame([&] { return trace_definition(inputs, attributes, device); });
  const std::lock_guard lock(mutex_);
  if (definitions_.find(key, &dropped) == nullptr) definitions_.insert(key, definition, &dropped);
  return definition;
}

void OperatorState::run_number_checks(std::span<const Tensor> inputs, Attributes attributes, Device device) const {
  if (!has_number_checks()) return;
  take_blame([&] {
    if (const auto checks = definition_for(inputs, attributes, device).checks) checks->run(inputs);
  });
}

std::shared_ptr<const Callee> OperatorState::callee(std::span<const Tensor> inputs, Attributes attributes,
                                                    Device device) const {
  std::shared_ptr<const Dag> definition = definition_for(inputs, attributes, device).dag;
  const bool is_offered = !primitive && !graph && !has_borrowed_name;
  return std::make_shared<const Callee>(Callee{shared_from_this(), name, transparent, std::move(definition),
                                               is_offered ? static_cast<int>(inputs.size()) : absent, attributes});
}

const OperatorState& OperatorState::backward() const {
  const std::lock_guard lock(mutex_);
  if (!backward_) backward_ = make_backward(*this);
  return *backward_;
}

const OperatorState& OperatorState::batched() const {
  const std::lock_guard lock(mutex_);
  if (!batched_) batched_ = make_batched(*this);
  return *batched_;
}

const OperatorState& primitive_operator(Primitive primitive) {
  static const auto operators = [] {
    std::array<std::shared_ptr<OperatorState>, primitive_count> all;
    for (int i = 0; i < primitive_count; ++i) {
      all[i] = std::make_shared<OperatorState>();
      all[i]->primitive = static_cast<Primitive>(i);
      all[i]->name = name_of(static_cast<Primitive>(i));
    }
    return all;
  }();
  return *operators[static_cast<int>(primitive)];
}

}  // namespace onefold
