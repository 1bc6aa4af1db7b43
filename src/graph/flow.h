// Control flow, as one node of a graph.
#pragma once

#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "graph/dag.h"

namespace onefold {

/// Runs a body some number of times, each of which is a *turn*.
///
/// Its inputs are the initial *carries*, then the *sliced* inputs, of which each turn gets one position on the first
/// axis, and then those that each turn gets whole. A body takes the same list. It gives the next carries, and then its
/// part of each other result. Any input or result may be `absent`.
///
/// The compiler never merges the work of a body with work outside it, but for what does not change between turns.
struct Flow {
  enum class Kind : std::uint8_t {
    scan,        ///< The results after the carries are stacked on a new first axis.
    while_loop,  ///< It runs while carry 0, a 0-D bool, is true. It has no sliced inputs, and only carries as results.
    cond,        ///< One turn of the body that input 0, a 0-D bool, numbers. It has no carries.
    checkpoint,  ///< One turn. It has no carries.
  };

  static constexpr std::int64_t endless = std::numeric_limits<std::int64_t>::max();

  Kind kind;
  int carry_count = 0;
  int sliced_count = 0;
  std::int64_t length = 1;  ///< The most turns.
  bool reverse = false;     ///< The turns take the positions from the last to the first.
  std::vector<std::shared_ptr<const Dag>> bodies;

  bool is_loop() const { return kind == Kind::scan || kind == Kind::while_loop; }
  bool has_predicate() const { return kind == Kind::while_loop || kind == Kind::cond; }
  /// The position of the first input that is the same in every turn.
  int first_whole() const { return carry_count + sliced_count; }
  bool is_sliced(int input) const { return input >= carry_count && input < first_whole(); }
  bool is_stacked(int result) const { return kind == Kind::scan && result >= carry_count; }
};

/// The control flow that a node calls, or null.
inline const Flow* flow_of(const Node& node) {
  return node.kind == Node::Kind::composite ? node.callee->definition->flow.get() : nullptr;
}

/// What a node that calls `flow` has as its definition. `inputs` has null for one that is absent.
Dag definition_of(Flow flow, std::span<const ValueType* const> inputs);

std::string name_of(Flow::Kind kind);
/// When body `number` runs, as in "for each of 100 steps".
std::string heading_of(const Flow& flow, int number);

}  // namespace onefold
