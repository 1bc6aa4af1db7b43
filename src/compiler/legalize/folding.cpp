#include "compiler/legalize/folding.h"

namespace onefold {
namespace {

std::optional<Bits> bits_at(const Builder& builder, int node) {
  return builder[node].is(Primitive::constant) ? std::optional<Bits>(builder[node].attributes[0]) : std::nullopt;
}

/// Keys that compare as the values do.
Bits ordered(Bits bits, DType dtype) { return bits ^ identity_of(Reduction::max, dtype); }

std::optional<bool> compared(Primitive primitive, std::optional<Bits> a, std::optional<Bits> b, DType dtype) {
  if (a && b) {
    if (primitive == Primitive::eq) return a == b;
    return ordered(*a, dtype) < ordered(*b, dtype) || (primitive == Primitive::le && a == b);
  }
  const Bits lowest = identity_of(Reduction::max, dtype);
  if (primitive == Primitive::lt && b == lowest) return false;
  if (primitive == Primitive::le && a == lowest) return true;
  return std::nullopt;
}

}  // namespace

std::optional<int> fold_constants(Builder& builder, const Node& node) {
  const NodeList& x = node.operands;
  const DType dtype = builder.dtype(x[0]);
  if (x.size() < 2 || is_floating(dtype)) return std::nullopt;
  const std::optional<Bits> a = bits_at(builder, x[0]);
  const std::optional<Bits> b = bits_at(builder, x[1]);
  if (node.is(Primitive::select)) return a ? std::optional(x[*a != 0 ? 1 : 2]) : std::nullopt;
  if (node.is(Primitive::require)) return b == Bits{1} ? std::optional(x[0]) : std::nullopt;
  if (is_comparison(node.primitive)) {
    const std::optional<bool> holds = x[0] == x[1] ? !node.is(Primitive::lt) : compared(node.primitive, a, b, dtype);
    return holds ? std::optional(builder.constant(*holds ? 1 : 0, DType::bool_, node.type.shape)) : std::nullopt;
  }
  if (node.is(Primitive::bit_xor) && a && b) return builder.constant(*a ^ *b, dtype, node.type.shape);
  if (node.is(Primitive::sub) && b == Bits{0}) return x[0];
  for (const auto& [bits, constant, other] : {std::tuple(a, x[0], x[1]), std::tuple(b, x[1], x[0])}) {
    if (bits == Bits{0} && (node.is(Primitive::add) || node.is(Primitive::bit_or) || node.is(Primitive::bit_xor)))
      return other;
    if (bits && dtype == DType::bool_ && node.is(Primitive::bit_and)) return *bits != 0 ? other : constant;
    if (bits && dtype == DType::bool_ && node.is(Primitive::bit_or)) return constant;
  }
  return std::nullopt;
}

}  // namespace onefold
