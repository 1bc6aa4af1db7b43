#include "transforms/number_checks.h"

#include <algorithm>
#include <cmath>
#include <complex>

#include "onefold/call_rules.h"
#include "transforms/dispatch.h"
#include "transforms/execute.h"
#include "transforms/operator_traits.h"
#include "transforms/replay.h"

namespace onefold {
namespace {

thread_local NumberCheckScope* innermost = nullptr;

/// Python raises on a division by zero and on a power that overflows, and gives a negative base a complex power.
void check_finite(std::span<const Tensor> result) {
  const Tensor& x = result[0];
  const double size = is_complex(x.dtype()) ? std::abs(x.item<std::complex<double>>()) : x.item<double>();
  check(std::isfinite(size), ErrorKind::value, "a quotient or power of Python's numbers must be finite, got ", size);
}

/// Python's integers have no bound. Within this one, a product cannot wrap.
void check_small(std::span<const Tensor> integers) {
  for (const Tensor& x : integers) {
    check(std::abs(x.item<double>()) < 0x1p31, ErrorKind::overflow,
          "an integer that is computed from floats must be under 2^31, got ", x.item<double>());
  }
}

void add_python_checks(const Dag& dag, std::vector<NumberCheck>& checks) {
  const auto is_number = [&](int id) { return id != absent && dag.nodes[id].type.number; };
  for (int id = 0; id < dag.size(); ++id) {
    const Node& node = dag.nodes[id];
    if (node.kind != Node::Kind::composite || !is_number(id) || !std::ranges::all_of(node.operands, is_number))
      continue;
    if (is_integer(node.type.dtype)) {
      checks.push_back({node.operands, check_small});
      checks.back().places.push_back(id);  // computing it shows a division by zero
    } else if (traits_of(*node.callee->op).python_needs_finite) {
      checks.push_back({{id}, check_finite});
    }
  }
}

}  // namespace

std::vector<bool> find_python_arithmetic(const Dag& dag) {
  std::vector<bool> found(dag.nodes.size());
  for (int id = 0; id < dag.size(); ++id) {
    const Node& node = dag.nodes[id];
    const bool is_operator = node.kind != Node::Kind::composite || node.callee->transparent ||
                             traits_of(*node.callee->op).is_python_operator;
    const auto is_found = [&](int operand) {
      return operand == absent || found[operand] || !dag.nodes[operand].type.number;
    };
    // A named function gives no number but a floating-point one.
    found[id] = node.type.number &&
                (!is_inexact(node.type.dtype) || (is_operator && std::ranges::all_of(node.operands, is_found)));
  }
  return found;
}

void check_numbers(std::span<const Tensor> numbers, const NumberRule& rule) {
  if (std::ranges::none_of(numbers, &Tensor::is_traced)) return rule(numbers);
  // A trace without a scope only replays a graph, whose checks are kept already.
  if (innermost == nullptr || innermost->trace_depth_ != open_traces()) return;
  NumberCheck& kept = innermost->checks_.emplace_back(NumberCheck{{}, rule});
  for (const Tensor& number : numbers) {
    kept.places.push_back(static_cast<int>(innermost->numbers_.size()));
    innermost->numbers_.push_back(number);
  }
}

NumberChecks::NumberChecks(const Dag& dag, std::vector<NumberCheck> checks) : checks_(std::move(checks)) {
  if (checks_.empty()) return;
  NodeTable place_of(dag.nodes.size(), absent);
  Tensors numbers;
  for (int id = 0; id < dag.size(); ++id) {
    const Node& node = dag.nodes[id];
    if (node.kind != Node::Kind::input || !node.type.number) continue;
    place_of[id] = static_cast<int>(numbers.size());
    number_inputs_.push_back(static_cast<int>(node.attributes[0]));
    numbers.push_back(make_tensor({node.type}));
  }
  NodeList computed;
  for (NumberCheck& each : checks_) {
    for (int& place : each.places) {
      if (place_of[place] == absent) {
        place_of[place] = static_cast<int>(numbers.size() + computed.size());
        computed.push_back(place);
      }
      place = place_of[place];
    }
  }
  if (computed.empty()) return;

  TraceScope scope(numbers, Device());
  Tensors inputs(number_inputs_.empty() ? 0 : number_inputs_.back() + 1);
  for (std::size_t i = 0; i < numbers.size(); ++i) inputs[number_inputs_[i]] = scope.trace().stand_ins()[i];
  op_ = operator_for(scope.trace().finish(replay({dag.nodes, computed, {}}, inputs)), "numbers", true);
}

void NumberChecks::run(std::span<const Tensor> inputs) const {
  Tensors numbers;
  for (const int position : number_inputs_) numbers.push_back(inputs[position]);
  try {
    if (op_) {
      const bool is_traced = std::ranges::any_of(numbers, &Tensor::is_traced);
      const DeviceScope scope(is_traced ? default_device() : Device());
      numbers.resize(numbers.size() + op_->graph->outputs.size());
      const std::span all(numbers);
      (is_traced ? dispatch : execute)(*op_, all.first(number_inputs_.size()), {}, all.subspan(number_inputs_.size()));
    }
    Tensors chosen;
    for (const NumberCheck& each : checks_) {
      chosen.clear();
      for (const int place : each.places) chosen.push_back(numbers[place]);
      check_numbers(chosen, each.rule);
    }
  } catch (const Error& error) {
    throw detail::NumberError(error);
  }
}

NumberCheckScope::NumberCheckScope(Arithmetic arithmetic)
    : outer_(std::exchange(innermost, this)), arithmetic_(arithmetic) {
  if (arithmetic == Arithmetic::inherited) arithmetic_ = outer_ != nullptr ? outer_->arithmetic_ : Arithmetic::ieee;
}

NumberCheckScope::~NumberCheckScope() { innermost = outer_; }

std::pair<Dag, NumberChecks> NumberCheckScope::finish(Trace& trace, Tensors outputs) {
  const std::size_t count = outputs.size();
  outputs.insert(outputs.end(), numbers_.begin(), numbers_.end());
  Dag dag = trace.finish(outputs);
  for (NumberCheck& each : checks_)
    each.places = renumber(each.places, std::span<const int>(dag.outputs).subspan(count));
  dag.outputs.resize(count);
  if (arithmetic_ == Arithmetic::python) add_python_checks(dag, checks_);
  NumberChecks checks(dag, std::move(checks_));
  return {std::move(dag), std::move(checks)};
}

}  // namespace onefold
