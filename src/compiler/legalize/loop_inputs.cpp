#include "compiler/legalize/loop_inputs.h"

#include <algorithm>

namespace onefold {
namespace {

/// A smaller value is better computed once, since many tiles may share each part of it.
bool is_large(const Node& node) { return node.size() > 1 << 22; }

Dims without_ones(const Dims& shape) {
  Dims rest;
  std::ranges::remove_copy(shape, std::back_inserter(rest), 1);
  return rest;
}

}  // namespace

LoopInputs::LoopInputs(const Builder& outer, const TileLoop& loop, const NodeList& given)
    : outer_(outer), loop_(loop), given_(given), axes_(loop.operand_axes) {
  operands_.append(given.begin(), given.begin() + loop.operand_count());
  for (int i = 0; i < loop.operand_count(); ++i) {
    int budget = 128;
    if (given[i] == absent || !is_large(outer[given[i]]) || !can_move_inside(given[i], budget)) continue;
    operands_[i] = absent;
    add_sources(given[i], loop.operand_axes[i]);
  }
}

NodeList LoopInputs::nodes() const {
  NodeList all = operands_;
  all.append(given_.begin() + loop_.operand_count(), given_.end());
  return all;
}

bool LoopInputs::can_move_inside(int node, int& budget) const {
  const Node& x = outer_[node];
  if (!is_large(x)) return true;
  if (--budget < 0 || x.kind != Node::Kind::primitive || x.is(Primitive::require)) return false;
  const bool keeps_places =
      is_elementwise(x.primitive) || x.is(Primitive::constant) || x.is(Primitive::broadcast) ||
      (x.is(Primitive::reshape) && without_ones(x.type.shape) == without_ones(outer_.shape(x.operands[0])));
  return keeps_places && std::ranges::all_of(x.operands, [&](int operand) { return can_move_inside(operand, budget); });
}

TileAxes LoopInputs::axes_of_operands(const Node& node, const TileAxes& axes) const {
  if (!node.is_view()) return axes;
  const Dims from = outer_.shape(node.operands[0]);
  TileAxes result = Dims::filled(from.size(), untiled);
  for (int axis = 0, next = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) continue;
    while (node.is(Primitive::reshape) && node.type.shape[next] == 1) ++next;
    result[axis] = axes[node.is(Primitive::reshape) ? next++ : axis];
  }
  return result;
}

void LoopInputs::add_sources(int node, const TileAxes& axes) {
  const Node& x = outer_[node];
  if (is_large(x)) {
    for (const int operand : x.operands) add_sources(operand, axes_of_operands(x, axes));
  } else {
    operands_.push_back(node);
    axes_.push_back(axes);
  }
}

int LoopInputs::add_part(Builder& body, int position, const Dims& tile_shape) const {
  const TileAxes& axes = loop_.input_axes(position);
  const int result = position - loop_.operand_count();
  if (result < 0 && operands_[position] == absent) return add_computed(body, given_[position], axes, tile_shape);
  return add_input(body, result < 0 ? position : static_cast<int>(operands_.size()) + result, given_[position], axes,
                   tile_shape);
}

int LoopInputs::add_input(Builder& body, int position, int node, const TileAxes& axes, const Dims& tile_shape) const {
  return body.input({outer_.dtype(node), part_shape(outer_.shape(node), axes, tile_shape)}, position);
}

int LoopInputs::add_computed(Builder& body, int node, const TileAxes& axes, const Dims& tile_shape) const {
  const Node& x = outer_[node];
  if (!is_large(x)) {
    int position = 0;
    while (operands_[position] != node || axes_[position] != axes) ++position;
    return add_input(body, position, node, axes, tile_shape);
  }
  const Dims shape = part_shape(x.type.shape, axes, tile_shape);
  if (x.is(Primitive::constant)) return body.constant(x.attributes[0], x.type.dtype, shape);
  NodeList operands = x.operands;
  for (int& operand : operands) operand = add_computed(body, operand, axes_of_operands(x, axes), tile_shape);
  return x.is_view() ? body.view(x.primitive, operands[0], shape) : body.add(x.primitive, operands, x.attributes);
}

}  // namespace onefold
