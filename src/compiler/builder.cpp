#include "compiler/builder.h"

#include <algorithm>

namespace onefold {
namespace {

bool is_commutative(Primitive primitive) { return primitive == Primitive::add || primitive == Primitive::mul; }

}  // namespace

int Builder::intern(Node node) {
  Key key{static_cast<int>(node.kind), static_cast<int>(node.primitive), static_cast<int>(node.type.dtype),
          std::ssize(node.operands), node.type.shape.size()};
  key.insert(key.end(), node.operands.begin(), node.operands.end());
  key.insert(key.end(), node.type.shape.begin(), node.type.shape.end());
  key.insert(key.end(), node.attributes.begin(), node.attributes.end());
  const auto [entry, is_new] = known_.try_emplace(std::move(key), dag_.size());
  if (is_new) dag_.add(std::move(node));
  return entry->second;
}

int Builder::input(const ValueType& type, std::int64_t position) {
  if (type.shape.product() == 0) return constant(0, type.dtype, type.shape);
  // The identity gives the fuser a node to copy, should it need this input contiguous.
  const int buffer = intern({.kind = Node::Kind::input, .type = {type.dtype, type.shape}, .attributes = {position}});
  return intern({.primitive = Primitive::stop_gradient, .type = {type.dtype, type.shape}, .operands = {buffer}});
}

int Builder::constant(Bits bits, DType dtype, const Dims& shape) {
  return intern({.type = {dtype, shape}, .attributes = {static_cast<std::int64_t>(bits)}});
}

std::vector<int> Builder::composite(std::shared_ptr<const Callee> callee, std::vector<int> operands) {
  const Dag& definition = *callee->definition;
  const int first =
      dag_.add({.kind = Node::Kind::composite, .operands = std::move(operands), .callee = std::move(callee)});
  std::vector<int> results(definition.outputs.size(), absent);
  for (int i = 0; i < std::ssize(results); ++i) {
    if (i > 0) dag_.add({.kind = Node::Kind::result, .operands = {first}, .attributes = {i}});
    if (definition.outputs[i] == absent) continue;
    results[i] = first + i;
    dag_.nodes[first + i].type = definition.nodes[definition.outputs[i]].type;
  }
  return results;
}

void Builder::blame(const std::shared_ptr<const Callee>& callee) {
  for (; blamed_ < dag_.size(); ++blamed_) {
    if (!dag_.nodes[blamed_].callee) dag_.nodes[blamed_].callee = callee;
  }
}

int Builder::cast(int x, DType dtype) {
  return add(Primitive::cast, {x}, {static_cast<int>(dtype), static_cast<int>(CastMode::exact)});
}

int Builder::view(Primitive view, int x, const Dims& attributes) {
  return add(view, {x}, Key(attributes.begin(), attributes.end()));
}

int Builder::add(Primitive primitive, std::vector<int> operands, Key attributes, std::shared_ptr<const Callee> blamed) {
  if (is_commutative(primitive)) std::ranges::sort(operands);
  std::vector<ValueType> types;
  types.reserve(operands.size());
  for (const int operand : operands) types.push_back(dag_.nodes[operand].type);
  const ValueType type = infer_type(primitive, types, attributes);
  Node node{.primitive = primitive,
            .type = type,
            .operands = std::move(operands),
            .attributes = std::move(attributes),
            .callee = std::move(blamed)};
  if (const std::optional<int> simpler = simplify(node)) return *simpler;
  return intern(std::move(node));
}

std::optional<int> Builder::simplify(const Node& node) {
  const auto [dtype, shape, number] = node.type;
  const auto is_empty = [&](int operand) { return dag_.nodes[operand].size() == 0; };
  if (node.size() == 0) return constant(0, dtype, shape);
  if (node.is_view()) return simplify_view(node);
  if (node.is(Primitive::cast)) {
    if (const std::optional<int> simpler = simplify_cast(node)) return simpler;
  }
  if (is_elementwise(node.primitive)) return hoist_above_broadcast(node);
  if (node.is(Primitive::reduce)) {
    const int x = node.operands[0];
    if (is_empty(x)) return constant(identity_of(static_cast<Reduction>(node.attributes[0]), dtype), dtype, shape);
    if (dag_.nodes[x].size() == node.size()) return x;
  }
  if (node.is(Primitive::matmul) && is_empty(node.operands[0])) return constant(0, dtype, shape);
  if (node.is(Primitive::overwrite) || node.is(Primitive::scatter)) {
    if (is_empty(node.operands[1])) return node.operands[0];
  }
  if (node.is(Primitive::concat)) {
    std::vector<int> parts = node.operands;
    std::erase_if(parts, is_empty);
    if (parts.size() == 1) return parts[0];
    if (parts.size() < node.operands.size()) return add(Primitive::concat, parts, node.attributes);
  }
  return std::nullopt;
}

std::optional<int> Builder::simplify_view(const Node& node) {
  const int x = node.operands[0];
  const Dims& to = node.type.shape;
  Dims from = shape(x);
  if (dag_.nodes[x].is(Primitive::constant)) return constant(dag_.nodes[x].attributes[0], node.type.dtype, to);
  if (node.is(Primitive::reshape)) {
    if (from == to) return x;
    if (dag_.nodes[x].is(Primitive::reshape)) return view(Primitive::reshape, dag_.nodes[x].operands[0], to);
    return std::nullopt;
  }
  const bool keeps_order = from.product() == node.size() &&
                           view_layout(node.primitive, node.attributes, Layout::row_major(from))->is_contiguous();
  if (keeps_order) return view(Primitive::reshape, x, to);
  if (node.is(Primitive::broadcast) && from.size() < to.size()) {
    while (from.size() < to.size()) from.insert(0, 1);
    return view(Primitive::broadcast, view(Primitive::reshape, x, from), to);
  }
  return std::nullopt;
}

std::optional<int> Builder::simplify_cast(const Node& node) {
  const DType to = node.type.dtype;
  const Node x = dag_.nodes[node.operands[0]];
  if (x.type.dtype == to) return node.operands[0];
  if (x.is(Primitive::constant)) return constant(convert_bits(x.attributes[0], x.type.dtype, to), to, x.type.shape);
  if (x.is(Primitive::cast)) {
    const DType source = dtype(x.operands[0]);
    const bool was_exact = is_floating(source) && is_floating(x.type.dtype) && size_of(x.type.dtype) > size_of(source);
    if (was_exact) return cast(x.operands[0], to);
  }
  // Rounding the parts rather than the whole lets them be written straight to their places.
  if (is_half(to) && (x.is(Primitive::concat) || x.is(Primitive::overwrite) || x.is(Primitive::reshape))) {
    std::vector<int> parts = x.operands;
    for (int& part : parts) part = cast(part, to);
    return add(x.primitive, parts, x.attributes);
  }
  return std::nullopt;
}

std::optional<int> Builder::hoist_above_broadcast(const Node& node) {
  std::optional<Dims> small;
  for (const int operand : node.operands) {
    const Node& x = dag_.nodes[operand];
    if (x.is(Primitive::constant)) continue;
    if (!x.is(Primitive::broadcast) || (small && *small != shape(x.operands[0]))) return std::nullopt;
    small = shape(x.operands[0]);
  }
  if (!small) return std::nullopt;
  std::vector<int> operands = node.operands;
  for (int& operand : operands) {
    const Node& x = dag_.nodes[operand];
    operand = x.is(Primitive::constant) ? constant(x.attributes[0], x.type.dtype, *small) : x.operands[0];
  }
  return view(Primitive::broadcast, add(node.primitive, operands, node.attributes, node.callee), node.type.shape);
}

Dag Builder::finish(std::vector<int> outputs) {
  dag_.outputs = std::move(outputs);
  return std::move(dag_);
}

}  // namespace onefold
