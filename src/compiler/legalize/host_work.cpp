#include "compiler/legalize/host_work.h"

#include <algorithm>

namespace onefold {

Dag extract_host_work(Dag& dag, const std::vector<bool>& is_number_input, const std::vector<bool>& is_number_output) {
  Dag host{dag.nodes, dag.outputs};
  for (std::size_t i = 0; i < dag.outputs.size(); ++i) (is_number_output[i] ? dag : host).outputs[i] = absent;

  std::vector<bool> on_host(dag.nodes.size());
  for (int id = 0; id < dag.size(); ++id) {
    Node& node = dag.nodes[id];
    const auto is_known = [&](int operand) { return on_host[operand] || dag.nodes[operand].is(Primitive::constant); };
    const bool is_simple = node.is_view() || (node.kind == Node::Kind::primitive && is_elementwise(node.primitive));
    // The identity over an input has two elements for a complex number, and only its slices reach the device.
    const bool is_small = node.size() == 1 || (node.is(Primitive::stop_gradient) && on_host[node.operands[0]]);
    on_host[id] = node.kind == Node::Kind::input
                      ? is_number_input[node.attributes[0]]
                      : is_simple && is_small && std::ranges::all_of(node.operands, is_known);
    if (on_host[id]) node.operands.clear();
  }

  const NodeTable uses = dag.use_counts();
  Dag device;
  std::vector<int> numbers(dag.nodes.size(), absent);
  auto position = std::ssize(is_number_input);
  for (int id = 0; id < dag.size(); ++id) {
    Node node = dag.nodes[id];
    node.operands = renumber(node.operands, numbers);
    if (on_host[id] && uses[id] > 0) {
      host.outputs.push_back(id);
      const int input = device.add({.kind = Node::Kind::input, .type = node.type, .attributes = {position++}});
      node = {
          .primitive = Primitive::stop_gradient, .type = node.type, .operands = {input}};  // as `Builder::input` has it
    }
    numbers[id] = device.add(std::move(node));
  }
  device.outputs = renumber(dag.outputs, numbers);
  dag = std::move(device);
  return host;
}

}  // namespace onefold
