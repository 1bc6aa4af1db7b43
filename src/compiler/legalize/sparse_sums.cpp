#include "compiler/legalize/sparse_sums.h"

namespace onefold {
namespace {

/// The scatter that makes `x`, if it adds to zeros.
std::optional<Node> sparse_form(const Builder& builder, int x) {
  const Node& node = builder[builder[x].is(Primitive::reshape) ? builder[x].operands[0] : x];
  if (!node.is(Primitive::scatter) || static_cast<ScatterMode>(node.attributes[1]) != ScatterMode::add)
    return std::nullopt;
  const Node& base = builder[node.operands[0]];
  return base.is(Primitive::constant) && base.attributes[0] == 0 ? std::optional(node) : std::nullopt;
}

}  // namespace

std::optional<int> add_by_scatter(Builder& builder, int a, int b) {
  std::optional<Node> scatter = sparse_form(builder, b);
  if (!scatter) {
    std::swap(a, b);
    scatter = sparse_form(builder, b);
  }
  if (!scatter) return std::nullopt;
  NodeList& operands = scatter->operands;
  const std::optional<Node> other = sparse_form(builder, a);
  if (other && other->type == scatter->type && other->attributes == scatter->attributes) {
    for (const int i : {1, 2})
      operands[i] = builder.add(Primitive::concat, {other->operands[i], operands[i]}, {scatter->attributes[0]});
  } else {
    operands[0] = builder.view(Primitive::reshape, a, scatter->type.shape);
  }
  const int sum = builder.add(Primitive::scatter, operands, scatter->attributes, scatter->callee);
  return builder.view(Primitive::reshape, sum, builder.shape(a));
}

}  // namespace onefold
