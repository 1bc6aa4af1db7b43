#pragma once

#include <vector>

#include "compiler/legalize/builder.h"
#include "graph/tile_loop.h"

namespace onefold {

/// The inputs of a loop in a legal graph. They must lie in memory, so a large one that is computed from small ones, as
/// a mask is from positions, gives way to those. The bodies then compute their own parts of it.
class LoopInputs {
 public:
  /// `given` are the nodes of `outer` that the loop is called on.
  LoopInputs(const Builder& outer, const TileLoop& loop, const NodeList& given);

  /// The operands, then the initial values.
  NodeList nodes() const;
  const std::vector<TileAxes>& operand_axes() const { return axes_; }

  /// Adds to `body` a tile's part of the input that was given at `position`.
  int add_part(Builder& body, int position, const Dims& tile_shape) const;

 private:
  /// `budget` counts down the nodes that the bodies may take over.
  bool can_move_inside(int node, int& budget) const;
  /// Makes operands of what the bodies will compute `node` from.
  void add_sources(int node, const TileAxes& axes);
  int add_input(Builder& body, int position, int node, const TileAxes& axes, const Dims& tile_shape) const;
  int add_computed(Builder& body, int node, const TileAxes& axes, const Dims& tile_shape) const;
  TileAxes axes_of_operands(const Node& node, const TileAxes& axes) const;

  const Builder& outer_;
  const TileLoop& loop_;
  const NodeList& given_;
  NodeList operands_;  ///< `absent` in the place of one that has moved inside.
  std::vector<TileAxes> axes_;
};

}  // namespace onefold
