#pragma once

#include <vector>

#include "compiler/capabilities.h"
#include "graph/dag.h"

namespace onefold {

/// How the fuser treats a node.
enum class Role : std::uint8_t {
  dead,
  inlined,  ///< Computed afresh in each kernel that uses it.
  root,     ///< Computed once. It reaches memory only if another kernel uses it.
  nested,   ///< A concat that only another concat uses: its parts go straight into that one.
};

/// Chooses the roots of a legal graph, so that cheap work is repeated, costly work is not, and no expression is huge.
std::vector<Role> assign_roles(const Dag& dag, const Capabilities& capabilities);

/// The first node at or under `node` that is not a reshape.
int under_reshapes(const Dag& dag, int node);

}  // namespace onefold
