#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/primitive_table.h"

namespace onefold {

struct Dag;

/// Stands for an undefined tensor among operands and outputs.
inline constexpr int absent = -1;

/// A composite, as a graph calls it.
struct Callee {
  std::shared_ptr<const OperatorState> op;
  std::string name;
  bool transparent = false;  ///< A compiled function: its calls behave as they would one by one.
  std::shared_ptr<const Dag> definition;
  /// With the undefined ones. It is `absent` where the name and attributes do not say what the definition does.
  int input_count = absent;
  std::vector<std::int64_t> attributes;
};

/// One value. A composite with n outputs is a `composite` node followed by n - 1 `result` nodes.
struct Node {
  enum class Kind : std::uint8_t { input, primitive, composite, result };

  Kind kind = Kind::primitive;
  Primitive primitive = Primitive::constant;
  ValueType type;
  std::vector<int> operands;
  std::vector<std::int64_t> attributes;  ///< Of an input: its position.
  /// Of a composite: what it calls. Of a primitive: the composite to blame, if any.
  std::shared_ptr<const Callee> callee;

  bool is(Primitive which) const { return kind == Kind::primitive && primitive == which; }
  bool is_view() const { return kind == Kind::primitive && onefold::is_view(primitive); }
  std::int64_t size() const { return type.shape.product(); }
};

/// A pure function. Operands come before the nodes that use them.
struct Dag {
  std::vector<Node> nodes;
  std::vector<int> outputs;
  /// Tensors that the function used without being given them. They are its last inputs.
  Tensors captures;

  int size() const { return static_cast<int>(nodes.size()); }
  int add(Node node) {
    nodes.push_back(std::move(node));
    return size() - 1;
  }

  /// For each node, how many times outputs and live nodes use it. Zero means dead.
  std::vector<int> use_counts() const;
};

/// The entries of `table` at `nodes`, with `absent` kept.
std::vector<int> renumber(const std::vector<int>& nodes, const std::vector<int>& table);

std::string to_string(const Dag& dag);
std::string to_dot(const Dag& dag);

/// The number that `bits` hold, as text.
std::string format_element(Bits bits, DType dtype);

}  // namespace onefold
