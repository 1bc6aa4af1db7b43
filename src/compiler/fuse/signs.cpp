#include "compiler/fuse/signs.h"

#include <bit>
#include <cmath>

#include "core/element.h"

namespace onefold {
namespace {

constexpr int deepest = 4;

class Signs {
 public:
  explicit Signs(const Dag& dag) : nodes_(dag.nodes) {}

  /// Whether no element has the opposite of `sign`, which is 1 or -1.
  bool keeps_to(int sign, int id, int depth) const {
    if (const std::optional<double> value = constant(id)) return sign * *value >= 0;
    const Node& node = nodes_[id];
    if (depth == deepest || node.kind != Node::Kind::primitive) return false;
    const NodeList& x = node.operands;
    const auto has = [&](int operand, int wanted) { return keeps_to(wanted, x[operand], depth + 1); };
    switch (node.primitive) {
      case Primitive::abs: return sign > 0;
      case Primitive::neg: return has(0, -sign);
      case Primitive::add: return has(0, sign) && has(1, sign);
      case Primitive::mul:
        return (x[0] == x[1] && sign > 0) || (has(0, 1) && has(1, sign)) || (has(0, -1) && has(1, -sign));
      case Primitive::sub: return sign < 0 && is_largest_of(x[1], x[0]);
      case Primitive::select: return sign < 0 && is_negated_magnitude(node);
      default: return false;
    }
  }

 private:
  std::optional<double> constant(int id) const {
    const Node& node = nodes_[id];
    if (!node.is(Primitive::constant)) return std::nullopt;
    return std::bit_cast<double>(convert_bits(node.attributes[0], node.type.dtype, DType::float64));
  }

  /// x < 0 ? x : -x
  bool is_negated_magnitude(const Node& select) const {
    const Node& condition = nodes_[select.operands[0]];
    const Node& otherwise = nodes_[select.operands[2]];
    const int x = select.operands[1];
    return condition.is(Primitive::lt) && condition.operands[0] == x && constant(condition.operands[1]) == 0.0 &&
           otherwise.is(Primitive::neg) && otherwise.operands[0] == x;
  }

  /// Whether `shift` is the largest element in each row of `x`. Where that is minus infinity, any shift will do.
  bool is_largest_of(int shift, int x) const {
    if (!nodes_[shift].is(Primitive::broadcast)) return false;
    const Node* largest = &nodes_[nodes_[shift].operands[0]];
    if (largest->is(Primitive::select)) {
      const Node& condition = nodes_[largest->operands[0]];
      const int otherwise = largest->operands[2];
      if (!condition.is(Primitive::eq) || condition.operands[0] != otherwise ||
          constant(condition.operands[1]) != -HUGE_VAL) {
        return false;
      }
      largest = &nodes_[otherwise];
    }
    return largest->is(Primitive::reduce) && static_cast<Reduction>(largest->attributes[0]) == Reduction::max &&
           largest->operands[0] == x;
  }

  const std::vector<Node>& nodes_;
};

}  // namespace

bool is_never_positive(const Dag& dag, int node) { return Signs(dag).keeps_to(-1, node, 0); }

}  // namespace onefold
