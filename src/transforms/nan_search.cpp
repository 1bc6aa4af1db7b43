#include "transforms/nan_search.h"

#include <algorithm>
#include <complex>

#include "core/long_work.h"
#include "graph/call_site.h"
#include "graph/flow.h"
#include "onefold/debug_nans.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/reduction.h"
#include "transforms/dispatch.h"
#include "transforms/execute.h"
#include "transforms/replay.h"

// The search calls `execute`, and never an operator's function, so that no tape records its work.

namespace onefold {
namespace {

thread_local bool is_on = false;

/// Keeps the search's own calls from being searched.
class Pause {
 public:
  Pause() { is_on = false; }
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause() { is_on = true; }
};

/// A call, whose results go to new tensors.
struct PureCall {
  const OperatorState& op;
  std::span<const Tensor> inputs;
  Attributes attributes;
  std::size_t result_count = 1;

  Tensors run() const {
    Tensors results(result_count);
    execute(op, inputs, attributes, results);
    return results;
  }
};

std::shared_ptr<const OperatorState> unary_operator(const char* name, Tensor (*function)(const Tensor&)) {
  const auto op = std::make_shared<OperatorState>();
  op->name = name;
  op->body = [function](std::span<const Tensor> inputs, Attributes /*attributes*/) {
    return Tensors{function(inputs[0])};
  };
  return op;
}

bool has_nan(const Tensor& x) {
  static const auto op = unary_operator("has_nan", [](const Tensor& x) { return any(isnan(x)); });
  // A tape lets go of the memory of an input that the gradient does not read.
  if (!x.defined() || !is_inexact(x.dtype()) || x.size() == 0 || value_of(x).storage == nullptr) return false;
  return PureCall{*op, {&x, 1}}.run()[0].item<bool>();
}

/// With ones in their places.
Tensor without_nans(const Tensor& x) {
  static const auto op = unary_operator("without_nans", [](const Tensor& x) { return where(isnan(x), 1, x); });
  if (x.is_number()) return is_complex(x.dtype()) ? Tensor(std::complex(1.0)) : Tensor(1.0);
  return PureCall{*op, {&x, 1}}.run()[0];
}

/// Of a call that gives a NaN: whether it would give one even if it were given none.
bool has_own_nan(PureCall call) {
  Tensors inputs(call.inputs.begin(), call.inputs.end());
  bool was_given_one = false;
  for (Tensor& x : inputs) {
    if (!has_nan(x)) continue;
    x = without_nans(x);
    was_given_one = true;
  }
  if (!was_given_one) return true;
  call.inputs = inputs;
  try {
    return std::ranges::any_of(call.run(), has_nan);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::memory) throw;
    return false;  // it refuses the ones, which are no fault of the caller's
  }
}

template <class Work>
Tensors locating_errors(const Work& work) {
  try {
    return work();
  } catch (Error& error) {
    error.locate(source_place(current_call_site().get()));
    throw;
  }
}

[[noreturn]] void report(const OperatorState& op, const Tensor& result, std::string_view detail = {}) {
  Error error(ErrorKind::nan, text("it made a NaN in its ", result.dtype(), result.shape(), " result", detail));
  error.blame(op.name);
  throw Error(error);
}

Tensors run_whole(const PureCall& call) {
  return locating_errors([&] {
    Tensors results = call.run();
    if (call.op.primitive && is_view(*call.op.primitive)) return results;
    synchronize(default_device());  // or a later call would report this one's failed check
    const auto spoilt = std::ranges::find_if(results, has_nan);
    if (spoilt != results.end() && has_own_nan(call)) report(call.op, *spoilt);
    return results;
  });
}

Tensors run_unfused(const PureCall& call);

/// Operator by operator.
Tensors run_graph(const Dag& dag, Tensors inputs) {
  inputs.insert(inputs.end(), dag.captures.begin(), dag.captures.end());
  return replay(dag, inputs, [](const Node& node, const Tensors& operands, std::span<Tensor> results) {
    const bool is_composite = node.kind == Node::Kind::composite;
    const std::size_t given = operands.size() - (is_composite ? node.callee->definition->captures.size() : 0);
    const PureCall inner{is_composite ? *node.callee->op : primitive_operator(node.primitive),
                         std::span(operands).first(given), node.attributes, results.size()};
    std::ranges::move(inner.op.transparent ? run_unfused(inner) : run_whole(inner), results.begin());
    return true;
  });
}

/// The fused kernels still give the results, so that those keep their bits. `may_be_nan` has a flag for each.
Tensors run_fused(const PureCall& call, const std::vector<bool>& may_be_nan) {
  Tensors results = call.run();
  return locating_errors([&] {
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!may_be_nan[i] && has_nan(results[i]))
        report(call.op, results[i], ", which its operators do not one by one: fused kernels round differently");
    }
    return std::move(results);
  });
}

Tensor slice_of(const Tensor& x, std::int64_t position) {
  Value value = value_of(x);
  if (x.size() > 0) value.data += position * value.strides[0] * size_of(x.dtype());
  value.type.shape.erase(0);
  value.strides.erase(0);
  return make_tensor(std::move(value));
}

/// Turn by turn. Returns whether each result has held a NaN.
std::vector<bool> run_turns(const Flow& flow, const PureCall& call) {
  Tensors inputs(call.inputs.begin(), call.inputs.end());
  std::vector<bool> has_held_nan(call.result_count);
  for (int i = 0; i < flow.carry_count; ++i) has_held_nan[i] = has_nan(inputs[i]);
  for (std::int64_t turn = 0; turn < flow.length; ++turn) {
    const bool holds = flow.has_predicate() && inputs[0].item<bool>();
    if (flow.kind == Flow::Kind::while_loop && !holds) break;
    for (int i = flow.carry_count; i < flow.first_whole(); ++i) {
      if (inputs[i].defined()) inputs[i] = slice_of(call.inputs[i], flow.reverse ? flow.length - 1 - turn : turn);
    }
    const Tensors results = run_graph(*flow.bodies[flow.kind == Flow::Kind::cond && holds ? 1 : 0], inputs);
    for (std::size_t i = 0; i < results.size(); ++i) has_held_nan[i] = has_held_nan[i] || has_nan(results[i]);
    std::copy_n(results.begin(), flow.carry_count, inputs.begin());
    run_long([](const Checkpoint& checkpoint) { checkpoint(false); });  // so that an endless loop can be stopped
  }
  return has_held_nan;
}

/// A compiled function, or control flow.
Tensors run_unfused(const PureCall& call) {
  const std::shared_ptr<const Dag> dag = call.op.callee(call.inputs, call.attributes, default_device())->definition;
  if (dag->flow) return run_fused(call, run_turns(*dag->flow, call));
  return run_graph(*dag, {call.inputs.begin(), call.inputs.end()});
}

Tensors run_compiled(const PureCall& call) {
  std::vector<bool> may_be_nan;
  for (const Tensor& result : run_unfused(call)) may_be_nan.push_back(has_nan(result));
  return run_fused(call, may_be_nan);
}

}  // namespace

bool set_debug_nans(bool turns_on) {
  check(open_traces() == 0, ErrorKind::trace,
        "debug_nans: it has no effect inside a function that is being traced: put it around the call");
  threads_seeking_nans += static_cast<int>(turns_on) - static_cast<int>(is_on);
  return std::exchange(is_on, turns_on);
}

bool this_thread_seeks_nans() { return is_on && open_traces() == 0; }

void execute_seeking_nans(const OperatorState& op, std::span<const Tensor> inputs, Attributes attributes,
                          std::span<Tensor> outputs) {
  const Pause pause;
  if (op.is_transfer) return execute(op, inputs, attributes, outputs);
  const DeviceScope scope(op.take_blame([&] { return device_of_call(inputs, outputs); }));
  const PureCall call{op, inputs, attributes, outputs.size()};
  Tensors results = op.transparent ? run_compiled(call) : run_whole(call);
  if (std::ranges::any_of(outputs, &Tensor::defined)) return execute(op, inputs, attributes, outputs);
  std::ranges::move(results, outputs.begin());
}

}  // namespace onefold
