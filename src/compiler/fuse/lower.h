#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/step_list.h"

namespace onefold {

/// Where each node lies, for the nodes that have been given memory.
class Placements {
 public:
  explicit Placements(const Dag& dag) : dag_(dag), operands_(dag.nodes.size()) {}

  const Dag& dag() const { return dag_; }
  const std::optional<Operand>& operator[](int node) const { return operands_[node]; }
  void set(int node, const Operand& operand) { operands_[node] = operand; }

  /// `node` as a strided view of placed memory, if it is one.
  std::optional<Operand> as_view(int node) const;

 private:
  const Dag& dag_;
  std::vector<std::optional<Operand>> operands_;
};

/// `destination = node`, for the whole node or a part of it.
struct Assignment {
  int node;
  Layout part;  ///< Over the node's row-major elements.
  Operand destination;
};

inline Assignment assignment_of(int node, const Operand& destination) {
  return {node, Layout::row_major(destination.layout.shape), destination};
}

struct Lowered {
  bool added = false;
  /// If the assignment was not added: a node that no index of this domain can reach unless it is in memory, or
  /// `absent`.
  int obstacle = absent;
};

/// A kernel with nothing in it, and the assignment's domain.
Kernel empty_kernel_for(const Assignment& assignment, const Placements& placements);

/// Adds the assignment to `kernel` if it can share that loop.
Lowered lower(const Assignment& assignment, Kernel& kernel, const Placements& placements,
              std::span<const Buffer> buffers);

}  // namespace onefold
