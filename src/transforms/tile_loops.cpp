#include "transforms/tile_loops.h"

#include <stdexcept>

#include "onefold/ops/creation.h"
#include "transforms/batching.h"
#include "transforms/dispatch.h"
#include "transforms/replay.h"
#include "transforms/tape.h"

namespace onefold {
namespace {

/// Whether each element of a result is in exactly one tile.
bool is_visited_once(const Tiling& tiling, const TileAxes& axes) {
  const Dims counts = tiling.counts();
  for (int axis = 0; axis < counts.size(); ++axis) {
    if (counts[axis] > 1 && !axes.contains(axis)) return false;
  }
  const int columns = counts.size() - 1;
  return !tiling.is_triangular || !axes.contains(columns) ||
         (counts[columns - 1] == 1 && tiling.extents[columns] <= tiling.extents[columns - 1]);
}

std::shared_ptr<const Dag> trace_body(const TileLoop& loop, std::span<const Tensor> inputs, const TileKind& kind,
                                      const TileBody& body) {
  Tensors parts;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    ValueType type = inputs[i].defined() ? value_of(inputs[i]).type : ValueType();
    type.shape = part_shape(type.shape, loop.input_axes(i), kind.shape);
    parts.push_back(inputs[i].defined() ? make_tensor({type}) : Tensor());
  }
  const std::size_t seen = loop.sums ? loop.operand_count() : parts.size();
  TraceScope scope({parts.data(), seen}, default_device());
  Dag graph = scope.trace().finish(body(scope.trace().stand_ins(), kind));
  const auto fits = [&](int output, const Tensor& part) {
    return output != absent && graph.nodes[output].type == value_of(part).type;
  };
  if (!graph.captures.empty() || !std::ranges::equal(graph.outputs, std::span(parts).last(loop.result_count()), fits))
    throw std::logic_error("onefold: a loop's body must turn its parts of the inputs into its parts of the results");
  return std::make_shared<const Dag>(std::move(graph));
}

Tensors gradients_of_sums(const TileLoop& loop, const Backward& call) {
  const int count = loop.operand_count();
  const std::vector<bool> needed(call.needed.begin(), call.needed.begin() + count);
  std::vector<Tiled> operands;
  std::vector<TiledType> results;
  for (int i = 0; i < std::ssize(call.inputs); ++i) {
    const Tensor& x = i < count ? call.inputs[i] : call.gradients[i - count];
    operands.push_back({x, loop.input_axes(i)});
    if (i < count && needed[i])
      results.push_back({{promote_types(x.dtype(), DType::float32), x.shape()}, loop.operand_axes[i]});
  }
  const Tensors sums = sum_over_tiles(loop.tiling, operands, results, [&](const Tensors& parts, const TileKind& kind) {
    const Dag& body = *loop.bodies[loop.body_for(kind)].graph;
    Tape tape;
    tape.run([&](const Tensors& inputs) { return replay(body, inputs); }, std::span(parts).first(count), needed);
    const Tensors gradients = tape.pull_back(std::span(parts).subspan(count));
    Tensors terms;
    for (int i = 0; i < count; ++i) {
      if (!needed[i]) continue;
      const DType dtype = results[terms.size()].type.dtype;
      terms.push_back(gradients[i].defined() ? primitive::cast(gradients[i], dtype) : zeros(parts[i].shape(), dtype));
    }
    return terms;
  });
  Tensors gradients(call.inputs.size());
  for (int i = 0, next = 0; i < count; ++i) {
    if (needed[i]) gradients[i] = sums[next++];
  }
  return gradients;
}

Tensors call_loop(const Tiling& tiling, const std::vector<Tiled>& operands, const std::vector<Tiled>& initial,
                  bool sums, const TileBody& body) {
  const auto loop = std::make_shared<TileLoop>(TileLoop{.tiling = tiling, .sums = sums});
  Tensors inputs;
  for (const auto& [tensor, axes] : operands) {
    inputs.push_back(tensor);
    loop->operand_axes.push_back(axes);
  }
  for (const auto& [tensor, axes] : initial) {
    inputs.push_back(tensor);
    loop->result_axes.push_back(axes);
    loop->is_carried.push_back(!sums || !is_visited_once(tiling, axes));
  }
  for (const auto& [kind, count] : tiling.kinds())
    loop->bodies.push_back({kind, count, trace_body(*loop, inputs, kind, body)});
  if (loop->bodies.empty()) return {inputs.begin() + loop->operand_count(), inputs.end()};

  Dag definition{.loop = loop};
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (!inputs[i].defined()) continue;
    const int input = definition.add({.kind = Node::Kind::input, .type = value_of(inputs[i]).type, .attributes = {i}});
    if (i >= loop->operand_count()) definition.outputs.push_back(input);
  }
  const Operator::Rule rule = [loop](const Backward& call) {
    if (!loop->sums) throw std::logic_error("onefold: a fold over tiles has no derivative");
    return gradients_of_sums(*loop, call);
  };
  Tensors results(initial.size());
  dispatch(*operator_for(std::move(definition), "loop", false, rule), inputs, {}, results);
  return results;
}

}  // namespace

Tensors sum_over_tiles(const Tiling& tiling, const std::vector<Tiled>& operands, const std::vector<TiledType>& results,
                       const TileBody& body) {
  std::vector<Tiled> initial;
  initial.reserve(results.size());
  for (const auto& [type, axes] : results) initial.push_back({zeros(type.shape, type.dtype), axes});
  return call_loop(tiling, operands, initial, true, body);
}

Tensors fold_over_tiles(const Tiling& tiling, const std::vector<Tiled>& operands, const std::vector<Tiled>& state,
                        const TileBody& body) {
  return call_loop(tiling, operands, state, false, body);
}

Tensors batched_loop(const TileLoop& loop, std::span<const Tensor> inputs, Attributes is_batched,
                     std::int64_t batch_size) {
  Tiling tiling = loop.tiling;
  tiling.extents.insert(0, batch_size);
  // The CPU's tiles are sized for its cache, while a device needs large launches.
  tiling.sizes.insert(0, default_device().is_cpu() ? 1 : std::max<std::int64_t>(batch_size, 1));
  std::vector<Tiled> operands;
  std::vector<Tiled> initial;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const bool is_result = i >= loop.operand_count();
    TileAxes axes = loop.input_axes(i);
    const Tensor x = is_result ? with_batch(inputs[i], axes.size(), batch_size) : inputs[i];
    for (std::int64_t& axis : axes) axis += axis != untiled ? 1 : 0;
    if (is_result || is_batched[i] != 0) axes.insert(0, 0);
    (is_result ? initial : operands).push_back({x, axes});
  }
  return call_loop(tiling, operands, initial, loop.sums, [&](const Tensors& parts, const TileKind& kind) {
    TileKind of_item = kind;
    of_item.shape.erase(0);
    Tensors results = replay_batched(*loop.bodies[loop.body_for(of_item)].graph, parts, kind.shape[0]);
    for (int i = 0; i < loop.result_count(); ++i)
      results[i] = with_batch(results[i], loop.result_axes[i].size(), kind.shape[0]);
    return results;
  });
}

}  // namespace onefold
