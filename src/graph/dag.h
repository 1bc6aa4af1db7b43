#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/small_vector.h"
#include "graph/primitive_table.h"

namespace onefold {

struct CallSite;
struct Dag;
struct Flow;
struct TileLoop;

/// Stands for an undefined tensor among operands and outputs.
inline constexpr int absent = -1;

/// The numbers of some nodes.
using NodeList = SmallVector<int, 4>;
/// A number for each node. Most composites have few.
using NodeTable = SmallVector<int, 32>;
using AttributeList = SmallVector<std::int64_t, 3>;

/// A composite, as a graph calls it.
struct Callee {
  std::shared_ptr<const OperatorState> op;
  std::string name;
  bool transparent = false;  ///< A compiled function: its calls behave as they would one by one.
  std::shared_ptr<const Dag> definition;
  /// With the undefined ones. It is `absent` where the name and attributes do not say what the definition does.
  int input_count = absent;
  AttributeList attributes;
  std::shared_ptr<const CallSite> site;  ///< Of this call, for its errors. It is often null.
};

/// One value. A composite with n outputs is a `composite` node followed by n - 1 `result` nodes.
struct Node {
  enum class Kind : std::uint8_t { input, primitive, composite, result };

  Kind kind = Kind::primitive;
  Primitive primitive = Primitive::constant;
  ValueType type;
  NodeList operands;
  AttributeList attributes;  ///< Of an input: its position.
  /// Of a composite: what it calls. Of a primitive: the composite to blame, if any.
  std::shared_ptr<const Callee> callee;
  std::shared_ptr<const CallSite> site;  ///< For the profiler. It is often null.

  bool is(Primitive which) const { return kind == Kind::primitive && primitive == which; }
  bool is_view() const { return kind == Kind::primitive && onefold::is_view(primitive); }
  std::int64_t size() const { return type.shape.product(); }
};

/// A pure function. Operands come before the nodes that use them.
struct Dag {
  std::vector<Node> nodes;
  NodeList outputs;
  /// Tensors that the function used without being given them. They are its last inputs.
  Tensors captures;
  /// If set, this is the definition of a loop. The outputs are then only the initial values, which the loop changes.
  std::shared_ptr<const TileLoop> loop;
  /// If set, this is the definition of control flow. The outputs then only give the types of the results.
  std::shared_ptr<const Flow> flow;

  int size() const { return static_cast<int>(nodes.size()); }
  int add(Node&& node);
  int add(const Node& node) { return add(Node(node)); }
  /// Appends a composite, which stands for its first result, and then a node for each other. Returns the first.
  int add_call(Node&& call);

  /// Gives `site` to each node from `first` on that has none.
  void ascribe(int first, const std::shared_ptr<const CallSite>& site);

  /// The type of a primitive's result on these nodes.
  ValueType type_of(Primitive primitive, std::span<const int> operands, Attributes attributes) const;

  /// For each node, how many times outputs and live nodes use it. Zero means dead.
  NodeTable use_counts() const;
};

/// The entries of `table` at `nodes`, with `absent` kept.
NodeList renumber(std::span<const int> nodes, std::span<const int> table);

std::string to_string(const Dag& dag);
std::string to_dot(const Dag& dag);

/// The number that `bits` hold, as text.
std::string format_element(Bits bits, DType dtype);

}  // namespace onefold
