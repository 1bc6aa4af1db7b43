#pragma once

#include <utility>

#include "core/hash_index.h"
#include "graph/dag.h"

namespace onefold {

/// Builds a graph of primitives, simplified as it grows. No rewrite changes a result.
///
/// In what it builds, equal nodes are one, a constant may have any shape, every empty value is a constant, and a
/// broadcast keeps the rank.
class Builder {
 public:
  Builder();

  const Node& operator[](int node) const { return dag_.nodes[node]; }
  DType dtype(int node) const { return dag_.nodes[node].type.dtype; }
  Dims shape(int node) const { return dag_.nodes[node].type.shape; }

  int input(const ValueType& type, std::int64_t position);
  int constant(Bits bits, DType dtype, const Dims& shape);
  int add(Primitive primitive, NodeList operands, AttributeList attributes = {},
          const std::shared_ptr<const Callee>& blamed = nullptr);

  /// Keeps it whole. Calls of one definition on equal operands are one. Returns the node of each output.
  NodeList composite(std::shared_ptr<const Callee> callee, NodeList operands);
  /// Makes `callee` answer for each node so far that has none to blame.
  void blame(const std::shared_ptr<const Callee>& callee);
  /// Gives `site` to each node so far that has none.
  void ascribe(const std::shared_ptr<const CallSite>& site) {
    dag_.ascribe(std::exchange(ascribed_, dag_.size()), site);
  }

  int cast(int x, DType dtype);
  int view(Primitive view, int x, const Dims& attributes);

  Dag finish(NodeList outputs);

 private:
  int intern(Node&& node);
  std::optional<int> simplify(const Node& node);
  std::optional<int> simplify_view(const Node& node);
  std::optional<int> simplify_cast(const Node& node);
  /// Parts that are joined as they were taken apart, like those of a complex result, are the whole.
  std::optional<int> simplify_interleaving(const Node& concat);
  std::optional<int> hoist_above_broadcast(const Node& node);

  Dag dag_;
  HashIndex known_;
  int blamed_ = 0;  ///< The nodes before this one.
  int ascribed_ = 0;
  int cast_depth_ = 0;
};

}  // namespace onefold
