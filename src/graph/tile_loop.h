// A loop over the tiles of an index space, as one node of a graph.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "graph/dag.h"

namespace onefold {

/// All that a loop's body knows of its tile. Tiles of one kind share their code, so the kinds do not grow in number
/// with the space.
struct TileKind {
  Dims shape;
  /// Only if a triangular space ends within the tile: row r of it belongs to the space up to column r + `diagonal`.
  std::optional<std::int64_t> diagonal;

  friend bool operator==(const TileKind&, const TileKind&) = default;
};

/// An index space, cut into tiles. The last tile on each axis may be smaller.
struct Tiling {
  Dims extents;
  Dims sizes;  ///< Of a whole tile.
  /// The last two axes are rows and columns, and the space ends at their diagonal. Tiles beyond it are skipped, and one
  /// that crosses it ends with the last column of its last row.
  bool is_triangular = false;

  /// The number of tiles along each axis.
  Dims counts() const;
  /// Nothing for a tile that is skipped. `position` counts tiles.
  std::optional<TileKind> tile_at(const Dims& position) const;
  /// Each kind, with the number of its tiles.
  std::vector<std::pair<TileKind, std::int64_t>> kinds() const;
};

/// For each axis of a tensor, the axis of the space that it follows, or `untiled` if each tile gets all of it.
using TileAxes = Dims;
inline constexpr int untiled = -1;

/// The shape of a tensor's part in a tile of `tile_shape`.
Dims part_shape(Dims shape, const TileAxes& axes, const Dims& tile_shape);

/// Runs a body on each tile, in row-major order. The loop's inputs are its operands, and then an initial value for each
/// result. A body takes its parts of those, and gives its part of each result. It may not check data.
///
/// The compiler never merges the work of a body with work outside it. What a body computes again is never kept.
struct TileLoop {
  struct Body {
    TileKind kind;
    std::int64_t tile_count;
    std::shared_ptr<const Dag> graph;
  };

  Tiling tiling;
  std::vector<TileAxes> operand_axes;
  std::vector<TileAxes> result_axes;
  /// For each result, whether a tile takes over what earlier ones left. If not, the initial value only gives the type.
  std::vector<bool> is_carried;
  /// The initial values are zero, and the loop adds up what the bodies give. They do not see the sums so far.
  bool sums = false;
  std::vector<Body> bodies;

  int operand_count() const { return static_cast<int>(operand_axes.size()); }
  int result_count() const { return static_cast<int>(result_axes.size()); }
  const TileAxes& input_axes(int input) const;
  /// The place in `bodies` of the one for this kind.
  int body_for(const TileKind& kind) const;
  /// Whether tiles that differ on this axis of the space may run in any order.
  bool is_parallel(int axis) const;
};

/// The loop that a node calls, or null.
inline const TileLoop* loop_of(const Node& node) {
  return node.kind == Node::Kind::composite ? node.callee->definition->loop.get() : nullptr;
}

/// As in "over [8, 300, 300] in tiles of [1, 64, 300]".
std::string to_string(const Tiling& tiling);
/// As in "4 tiles of [1, 64, 300]".
std::string heading_of(const TileLoop::Body& body);

}  // namespace onefold
