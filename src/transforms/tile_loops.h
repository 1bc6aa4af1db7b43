// Loops over tiles, for composites whose intermediate values are too large to hold. See graph/tile_loop.h.
#pragma once

#include <functional>
#include <vector>

#include "graph/tile_loop.h"

namespace onefold {

/// The tensor of an operand may be undefined.
struct Tiled {
  Tensor tensor;
  TileAxes axes;
};

struct TiledType {
  ValueType type;
  TileAxes axes;
};

/// It is traced once for each kind of tile, and may use no tensors but the `parts` that it is given.
using TileBody = std::function<Tensors(const Tensors& parts, const TileKind& kind)>;

/// Each result is the sum of what `body` gives for its parts, which are float32 or float64. The gradient is another
/// such loop, which computes the body again, so no derivative of any order holds more than a tile of its values.
Tensors sum_over_tiles(const Tiling& tiling, const std::vector<Tiled>& operands, const std::vector<TiledType>& results,
                       const TileBody& body);

/// `body` takes its parts of the operands and then of the state, and gives the latter anew. Returns the final state.
/// It has no derivative: the composite around it needs a rule.
Tensors fold_over_tiles(const Tiling& tiling, const std::vector<Tiled>& operands, const std::vector<Tiled>& state,
                        const TileBody& body);

/// The loop, with one more axis for the batch. `is_batched` says which inputs have that. See batching.h.
Tensors batched_loop(const TileLoop& loop, std::span<const Tensor> inputs, Attributes is_batched,
                     std::int64_t batch_size);

}  // namespace onefold
