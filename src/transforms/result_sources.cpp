#include "transforms/result_sources.h"

#include <algorithm>
#include <unordered_map>

#include "transforms/dispatch.h"

namespace onefold {
namespace {

/// The tensors that results may share memory with, each under its handle and under the link to its views.
class Bases {
 public:
  void add(const Tensor& base, const ResultSource& source) {
    const TensorState& state = base.state();
    known_.try_emplace(&state, base, source);
    if (state.aliases && !state.is_alias) known_.try_emplace(state.aliases.get(), base, source);
  }

  /// Nodes alone would not tell a view from a tensor that was assigned the same values.
  std::optional<ResultSource> source_of(const Tensor& result, const Dag& dag) const {
    const TensorState& state = result.state();
    if (const auto same = known_.find(&state); same != known_.end()) return same->second.second;
    const auto found = state.is_alias ? known_.find(state.aliases.get()) : known_.end();
    if (found == known_.end()) return std::nullopt;
    auto [base, source] = found->second;
    for (int id = state.value.node; id != value_of(base).node; id = dag.nodes[id].operands[0]) {
      if (!dag.nodes[id].is_view()) return std::nullopt;
      source.views.insert(source.views.begin(), dag.nodes[id]);
    }
    if (state.origin && &state.origin->base.state() == &base.state()) source.region = state.origin->region;
    return source;
  }

 private:
  std::unordered_map<const void*, std::pair<Tensor, ResultSource>> known_;
};

}  // namespace

Tensor ResultSource::take(std::span<const Tensor> arguments, std::span<const Tensor> outputs) const {
  const Tensor& base = argument != absent ? arguments[argument] : outputs[output];
  Tensor result = base;
  for (const Node& node : views) {
    Tensor view;
    dispatch(primitive_operator(node.primitive), {&result, 1}, node.attributes, {&view, 1});
    result = std::move(view);
  }
  if (region && !views.empty() && is_recording()) note_origin(result, base, *region);
  return result;
}

std::vector<ResultSource> find_result_sources(Dag& dag, const Tensors& results, const Tensors& stand_ins,
                                              const std::vector<int>& written, bool keeps_views) {
  Bases bases;
  for (int position = 0; position < std::ssize(stand_ins); ++position) {
    const Tensor& argument = stand_ins[position];
    if (argument.defined() && (keeps_views || std::ranges::binary_search(written, position)))
      bases.add(argument, {.argument = position});
  }
  std::vector<ResultSource> sources(results.size());
  NodeList outputs;
  for (const bool views : {false, true}) {  // a view may come before its base
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Tensor& result = results[i];
      if (views != (keeps_views && result.state().is_alias)) continue;
      const std::optional<ResultSource> source = bases.source_of(result, dag);
      if (source && (keeps_views || source->views.empty())) {
        sources[i] = *source;
        continue;
      }
      sources[i].output = static_cast<int>(outputs.size());
      outputs.push_back(dag.outputs[i]);
      if (keeps_views && value_of(result).node == dag.outputs[i]) bases.add(result, sources[i]);
    }
  }
  if (outputs.size() == results.size() && written.empty()) return {};
  for (std::size_t i = results.size(); i < dag.outputs.size(); ++i) outputs.push_back(dag.outputs[i]);
  dag.outputs = outputs;
  return sources;
}

}  // namespace onefold
