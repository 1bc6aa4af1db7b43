#pragma once

#include <string>
#include <string_view>

#include "graph/dag.h"

namespace onefold {

/// The call that answers for an error which a step finds as it runs.
struct Blame {
  std::string name;   ///< Of its operator.
  std::string place;  ///< Its line in a compiled function, or empty.

  /// That of the node's composite. `otherwise` is the name for a node that has none.
  static Blame of(const Node& node, std::string_view otherwise = {});

  void lay_on(Error& error) const;

  friend bool operator==(const Blame&, const Blame&) = default;
};

template <class Work>
auto blaming(const Blame& blame, const Work& work) {
  try {
    return work();
  } catch (Error& error) {
    blame.lay_on(error);
    throw;
  }
}

}  // namespace onefold
