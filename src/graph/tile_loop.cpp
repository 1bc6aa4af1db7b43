#include "graph/tile_loop.h"

#include <algorithm>

namespace onefold {
namespace {

/// The end of a run of tiles of one kind, which starts at `position` on `axis`.
std::int64_t end_of_run(const Tiling& tiling, const Dims& position, int axis, std::int64_t count) {
  const int rows = tiling.extents.size() - 2;
  const std::int64_t next = position[axis] + 1;
  if (!tiling.is_triangular || axis < rows) return std::max(tiling.extents[axis] / tiling.sizes[axis], next);
  if (axis == rows) return next;
  if (!tiling.tile_at(position)) return count;
  const std::int64_t columns_of_first_row = std::min(position[rows] * tiling.sizes[rows] + 1, tiling.extents[axis]);
  return std::max(columns_of_first_row / tiling.sizes[axis], next);
}

}  // namespace

Dims Tiling::counts() const {
  Dims counts = extents;
  for (int axis = 0; axis < extents.size(); ++axis) counts[axis] = ceil_div(extents[axis], sizes[axis]);
  return counts;
}

std::optional<TileKind> Tiling::tile_at(const Dims& position) const {
  TileKind kind{sizes};
  for (int axis = 0; axis < sizes.size(); ++axis)
    kind.shape[axis] = std::min(sizes[axis], extents[axis] - position[axis] * sizes[axis]);
  if (!is_triangular) return kind;
  const int rows = sizes.size() - 2;
  const std::int64_t diagonal = position[rows] * sizes[rows] - position.back() * sizes.back();
  kind.shape.back() = std::min(kind.shape.back(), diagonal + kind.shape[rows]);
  if (kind.shape.back() <= 0) return std::nullopt;
  if (kind.shape.back() > diagonal + 1) kind.diagonal = diagonal;
  return kind;
}

std::vector<std::pair<TileKind, std::int64_t>> Tiling::kinds() const {
  std::vector<std::pair<TileKind, std::int64_t>> found;
  const Dims tiles = counts();
  const auto visit = [&](const auto& self, Dims position, std::int64_t copies) -> void {
    const int axis = position.size();
    if (axis < tiles.size()) {
      for (position.push_back(0); position[axis] < tiles[axis];) {
        const std::int64_t end = end_of_run(*this, position, axis, tiles[axis]);
        self(self, position, copies * (end - position[axis]));
        position[axis] = end;
      }
    } else if (const std::optional<TileKind> kind = tile_at(position)) {
      const auto known = std::ranges::find(found, *kind, &std::pair<TileKind, std::int64_t>::first);
      (known != found.end() ? *known : found.emplace_back(*kind, 0)).second += copies;
    }
  };
  visit(visit, {}, 1);
  return found;
}

Dims part_shape(Dims shape, const TileAxes& axes, const Dims& tile_shape) {
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (axes[axis] != untiled) shape[axis] = tile_shape[axes[axis]];
  }
  return shape;
}

const TileAxes& TileLoop::input_axes(int input) const {
  return input < operand_count() ? operand_axes[input] : result_axes[input - operand_count()];
}

int TileLoop::body_for(const TileKind& kind) const {
  return static_cast<int>(std::ranges::find(bodies, kind, &Body::kind) - bodies.begin());
}

bool TileLoop::is_parallel(int axis) const {
  return std::ranges::all_of(result_axes, [&](const TileAxes& axes) { return axes.contains(axis); });
}

std::string to_string(const Tiling& tiling) {
  return text("over ", tiling.is_triangular ? "the lower triangle of " : "", tiling.extents, " in tiles of ",
              tiling.sizes);
}

std::string heading_of(const TileLoop::Body& body) {
  return text(body.tile_count, body.tile_count == 1 ? " tile of " : " tiles of ", body.kind.shape,
              body.kind.diagonal ? " on the diagonal" : "");
}

}  // namespace onefold
