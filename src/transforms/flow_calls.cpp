#include "transforms/flow_calls.h"

#include <tuple>

#include "graph/call_site.h"
#include "transforms/dispatch.h"
#include "transforms/nan_search.h"
#include "transforms/number_checks.h"
#include "transforms/replay.h"

namespace onefold {
namespace {

constexpr std::size_t most_flows = 128;

TracedBody trace_on(Device device, const Function& function, const Tensors& arguments) {
  TracedBody traced{.device = device};
  NumberChecks checks;
  {
    const bool is_searched = is_seeking_nans();
    TraceScope scope(arguments, device);
    traced.has_source_lines = scope.trace().locate_calls_as_enclosing() || is_searched;
    if (is_searched) scope.trace().locate_calls();
    NumberCheckScope check_scope(NumberCheckScope::Arithmetic::inherited);
    std::tie(traced.graph, checks) = check_scope.finish(scope.trace(), function(scope.trace().stand_ins()));
  }
  // A gradient's body has the lines of the one that it replays.
  const std::shared_ptr<const CallSite> own = stated_call_site();
  for (const Node& node : traced.graph.nodes) traced.has_source_lines |= node.site && node.site != own;
  traced.captures = std::exchange(traced.graph.captures, {});
  if (!checks.empty()) checks.run(joined(arguments, traced.captures));
  return traced;
}

/// An operator, the types of its operands and its attributes decide what a composite does.
Key key_of(const Flow& flow, const TracedBody& body) {
  Key key{static_cast<int>(flow.kind), flow.carry_count,
          flow.sliced_count,           flow.length,
          flow.reverse ? 1 : 0,        reinterpret_cast<std::intptr_t>(&body.device.state())};
  const auto append = [&](const auto& list) {
    key.push_back(static_cast<std::int64_t>(list.size()));
    key.append(list.begin(), list.end());
  };
  append(body.graph.outputs);
  for (const Node& node : body.graph.nodes) {
    key.insert(key.end(), {static_cast<int>(node.kind), static_cast<int>(node.primitive), summary_of(node.type),
                           node.callee ? static_cast<std::int64_t>(node.callee->op->id) : 0});
    append(node.type.shape);
    append(node.operands);
    append(node.attributes);
    if (!body.has_source_lines || !node.site) continue;
    const auto file = std::hash<std::string>()(node.site->source.file);
    key.insert(key.end(), {static_cast<std::int64_t>(file), node.site->source.line});
  }
  return key;
}

/// A scan also gives its carries as each turn found them, for its gradient.
std::vector<std::shared_ptr<const Dag>> bodies_of(const Flow& flow, Dag graph) {
  if (flow.kind == Flow::Kind::cond) {
    Dag if_false = graph;
    if_false.outputs.resize(graph.outputs.size() / 2);
    graph.outputs = NodeList(graph.outputs.begin() + if_false.outputs.size(), graph.outputs.end());
    return {std::make_shared<const Dag>(std::move(if_false)), std::make_shared<const Dag>(std::move(graph))};
  }
  for (int carry = 0; flow.kind == Flow::Kind::scan && carry < flow.carry_count; ++carry)
    graph.outputs.push_back(carry);  // a trace starts with its arguments
  return {std::make_shared<const Dag>(std::move(graph))};
}

std::shared_ptr<const OperatorState> new_operator(Flow flow, const TracedBody& body, const Tensors& inputs) {
  const std::string name = name_of(flow.kind);
  flow.bodies = bodies_of(flow, body.graph);
  std::vector<const ValueType*> types;
  for (const Tensor& input : inputs) types.push_back(&value_of(input).type);
  const Operator::Rule rule = [flow](const Backward& call) { return flow_gradients(flow, call); };
  std::shared_ptr<const OperatorState> op = operator_for(definition_of(flow, types), name, true, rule);
  if (flow.kind != Flow::Kind::scan) return op;

  // The caller's operator drops the carries of each turn, so they are stored only where a gradient reads them.
  TraceScope scope(inputs, body.device);
  Tensors results(op->graph->outputs.size());
  dispatch(*op, scope.trace().stand_ins(), {}, results);
  results.resize(body.graph.outputs.size());
  return operator_for(scope.trace().finish(results), name, true);
}

std::shared_ptr<const OperatorState> operator_of(const Flow& flow, const TracedBody& body, const Tensors& inputs) {
  struct Cache {
    ForkSafeMutex mutex;
    BoundedCache<std::shared_ptr<const OperatorState>> operators{most_flows};
  };
  static auto* const cache = new Cache;  // never destroyed, since other threads may be running at exit
  const Key key = key_of(flow, body);
  decltype(cache->operators)::Dropped dropped;  // freeing what they captured may run the user's code
  {
    const std::lock_guard lock(cache->mutex);
    if (const auto* known = cache->operators.find(key, &dropped)) return *known;
  }
  std::shared_ptr<const OperatorState> op = new_operator(flow, body, inputs);
  const std::lock_guard lock(cache->mutex);
  if (cache->operators.find(key, &dropped) == nullptr) cache->operators.insert(key, op, &dropped);
  return op;
}

}  // namespace

TracedBody trace_body(const Function& function, const Tensors& arguments, const Tensors& neighbours) {
  TracedBody traced = trace_on(device_of_call(neighbours), function, arguments);
  const Device device = device_of_call(joined(neighbours, traced.captures));
  return device == traced.device ? std::move(traced) : trace_on(device, function, arguments);
}

Tensors call_flow(const Flow& flow, const TracedBody& body, Tensors inputs) {
  if (body.graph.outputs.empty()) return {};
  inputs.insert(inputs.end(), body.captures.begin(), body.captures.end());
  const DeviceScope scope(body.device);
  const std::shared_ptr<const OperatorState> op = operator_of(flow, body, inputs);
  Tensors results(op->graph->outputs.size());
  dispatch(*op, inputs, {}, results);
  return results;
}

Tensors call_branches(const Tensor& predicate, const std::function<Tensors()>& branches, const Tensors& neighbours) {
  const Tensors inputs(predicate.defined() ? 1 : 0, predicate);
  const TracedBody body =
      trace_body([&](const Tensors& /*predicate*/) { return branches(); }, inputs, joined(inputs, neighbours));
  return call_flow({predicate.defined() ? Flow::Kind::cond : Flow::Kind::checkpoint}, body, inputs);
}

void probe(const Tensors& arguments, const std::function<void(const Tensors&)>& work) {
  TraceScope scope(arguments, default_device());
  work(scope.trace().stand_ins());
}

}  // namespace onefold
