#include "compiler/legalize/complex_words.h"

#include <algorithm>
#include <unordered_map>

namespace onefold {
namespace {

/// Whether a node that takes or gives complex values leaves them as they are, or makes them of real ones.
bool only_moves(const Node& node) {
  if (node.kind != Node::Kind::primitive || node.is_view()) return true;
  if (node.is(Primitive::scatter)) return static_cast<ScatterMode>(node.attributes[1]) == ScatterMode::set;
  if (node.is(Primitive::cast)) return node.type.dtype == DType::complex64;
  return node.is(Primitive::overwrite) || node.is(Primitive::concat) || node.is(Primitive::gather) ||
         node.is(Primitive::select);
}

/// A real value, with an imaginary part of 0.
int add_word_of(int real, const Node& cast, Dag& dag) {
  const auto step = [&](Primitive primitive, DType dtype, int x) {
    Node node = cast;
    node.primitive = primitive;
    node.type = {dtype, cast.type.shape};
    node.operands = {x};
    node.attributes = {static_cast<int>(dtype)};
    if (primitive == Primitive::cast) node.attributes.push_back(static_cast<int>(CastMode::exact));
    return dag.add(std::move(node));
  };
  const int bits = step(Primitive::bitcast, DType::uint32, step(Primitive::cast, DType::float32, real));
  return step(Primitive::cast, DType::int64, bits);
}

class Retyping {
 public:
  /// The callee itself if it has no complex value, and null if it does more than move them.
  std::shared_ptr<const Callee> retyped(const std::shared_ptr<const Callee>& callee) {
    const Dag& source = *callee->definition;
    const auto may_change = [](const Node& x) { return is_complex(x.type.dtype) || x.kind == Node::Kind::composite; };
    if (std::ranges::none_of(source.nodes, may_change)) return callee;
    if (const auto known = known_.find(callee.get()); known != known_.end()) return known->second;
    return known_[callee.get()] = source.loop || source.flow ? nullptr : rewrite(callee);
  }

 private:
  std::shared_ptr<const Callee> rewrite(const std::shared_ptr<const Callee>& callee) {
    const Dag& source = *callee->definition;
    const auto is_pair = [&](int id) { return id != absent && is_complex(source.nodes[id].type.dtype); };
    bool changes = false;
    for (int id = 0; id < source.size(); ++id) {
      const Node& node = source.nodes[id];
      if (is_pair(id) || std::ranges::any_of(node.operands, is_pair)) {
        if (node.type.dtype == DType::complex128 || !only_moves(node)) return nullptr;
        changes = true;
      }
      if (node.kind != Node::Kind::composite) continue;
      const std::shared_ptr<const Callee> inner = retyped(node.callee);
      if (!inner) return nullptr;
      changes |= inner != node.callee;
    }
    if (!changes) return callee;

    Dag dag;
    NodeTable built(source.nodes.size(), absent);
    for (int id = 0; id < source.size(); ++id) {
      Node node = source.nodes[id];
      node.operands = renumber(node.operands, built);
      if (is_pair(id) && node.is(Primitive::cast)) {
        const bool is_word = is_pair(source.nodes[id].operands[0]);
        built[id] = is_word ? node.operands[0] : add_word_of(node.operands[0], node, dag);
        continue;
      }
      if (is_pair(id)) node.type.dtype = DType::int64;
      if (node.kind == Node::Kind::composite) node.callee = retyped(node.callee);
      built[id] = dag.add(std::move(node));
    }
    dag.outputs = renumber(source.outputs, built);
    Callee result = *callee;
    result.definition = std::make_shared<const Dag>(std::move(dag));
    result.input_count = absent;  // its arguments are no longer those that its name stands for
    return std::make_shared<const Callee>(std::move(result));
  }

  std::unordered_map<const Callee*, std::shared_ptr<const Callee>> known_;
};

}  // namespace

std::shared_ptr<const Callee> move_complex_as_words(const std::shared_ptr<const Callee>& call,
                                                    std::span<DType> output_dtypes) {
  const Dag& graph = *call->definition;
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    const DType computed = graph.outputs[i] != absent ? graph.nodes[graph.outputs[i]].type.dtype : output_dtypes[i];
    if (computed != output_dtypes[i] && (is_complex(computed) || is_complex(output_dtypes[i]))) return call;
  }
  if (std::ranges::count(output_dtypes, DType::complex64) == 0) return call;
  std::shared_ptr<const Callee> in_words = Retyping().retyped(call);
  if (!in_words) return call;
  std::ranges::replace(output_dtypes, DType::complex64, DType::int64);
  return in_words;
}

}  // namespace onefold
