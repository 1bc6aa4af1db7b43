#include "compiler/fuse/roots.h"

#include <algorithm>

#include "graph/flow.h"
#include "graph/tile_loop.h"

namespace onefold {
namespace {

constexpr double most_nodes_in_expression = 96;
constexpr int deepest_expression = 96;  // which bounds the fuser's recursion
constexpr int cost_of_reading = 4;
constexpr int most_cost_to_repeat = 11;
constexpr int costly_primitive = 8;

/// What an expression amounts to when it is inlined.
struct Weight {
  double nodes = 1;  ///< A node with several users is shared out among them.
  int depth = 1;
  double cost = 0;
  bool costly = false;
};

/// In a kernel of its own, this comes first, so that an optimiser's step can still write in place.
bool checks_setting(const Node& node) {
  if (!node.is(Primitive::require) || !node.type.shape.empty()) return false;
  const auto requirement = static_cast<Requirement>(node.attributes[0]);
  return requirement == Requirement::nonnegative_setting || requirement == Requirement::positive_setting ||
         requirement == Requirement::setting_up_to_one || requirement == Requirement::setting_below_one;
}

class RoleChooser {
 public:
  RoleChooser(const Dag& dag, const Capabilities& capabilities)
      : dag_(dag), capabilities_(capabilities), uses_(dag.use_counts()), roles_(dag.nodes.size(), Role::dead) {}

  std::vector<Role> choose() {
    mark_required();
    weigh();
    keep_shared_work();
    return std::move(roles_);
  }

 private:
  /// Makes `node` a view of a buffer.
  void put_in_memory(int node) {
    while (dag_.nodes[node].is_view()) node = dag_.nodes[node].operands[0];
    roles_[node] = Role::root;
  }

  void mark_required() {
    for (int id = 0; id < dag_.size(); ++id) {
      const Node& node = dag_.nodes[id];
      if (uses_[id] == 0) continue;
      const bool is_primitive = node.kind == Node::Kind::primitive;
      roles_[id] = is_primitive && is_inlinable(node.primitive) && !checks_setting(node) ? Role::inlined : Role::root;
      unsigned in_memory = is_primitive ? row_of(node.primitive).operands_in_memory : 0;
      if (node.is(Primitive::scan) && capabilities_.fuses_scans) in_memory = 0;
      for (std::size_t i = 0; in_memory != 0 && i < node.operands.size(); ++i, in_memory >>= 1) {
        if ((in_memory & 1) != 0) put_in_memory(node.operands[i]);
      }
      for (int i = 0; loop_of(node) != nullptr && i < loop_of(node)->operand_count(); ++i) {
        if (node.operands[i] != absent) put_in_memory(node.operands[i]);
      }
      if (const Flow* flow = flow_of(node)) {
        for (const int operand : std::span(node.operands).subspan(flow->carry_count)) {
          if (operand != absent) put_in_memory(operand);
        }
      }
      if (!node.is(Primitive::concat)) continue;
      for (const int part : node.operands) {
        const int inner = under_reshapes(dag_, part);
        if (dag_.nodes[inner].is(Primitive::concat) && uses_[part] == 1 && uses_[inner] == 1 &&
            fits(node, part, inner)) {
          roles_[inner] = Role::nested;
        }
      }
    }
    for (const int output : dag_.outputs) {
      if (output != absent && dag_.nodes[output].size() > 0) roles_[under_reshapes(dag_, output)] = Role::root;
    }
  }

  /// Whether the region that `part` fills can be given the shape of `inner`, and that has no nested parts itself.
  bool fits(const Node& concat, int part, int inner) const {
    const Layout region{dag_.nodes[part].type.shape, Layout::row_major(concat.type.shape).strides};
    const auto is_nested = [&](int x) { return roles_[under_reshapes(dag_, x)] == Role::nested; };
    return region.reshaped(dag_.nodes[inner].type.shape) && std::ranges::none_of(dag_.nodes[inner].operands, is_nested);
  }

  void weigh() {
    weights_.resize(dag_.nodes.size());
    worth_keeping_.resize(dag_.nodes.size());
    for (int id = 0; id < dag_.size(); ++id) {
      const Node& node = dag_.nodes[id];
      if (roles_[id] != Role::inlined) continue;
      Weight weight{1, 1, 1.0 * cost_of(node.primitive), cost_of(node.primitive) >= costly_primitive};
      for (const int operand : node.operands) {
        if (node.is(Primitive::broadcast) && repeats_costly_work(operand)) roles_[operand] = Role::root;
        if (node.is(Primitive::window) && weights_[operand].costly) roles_[operand] = Role::root;
        const bool computed_here = roles_[operand] == Role::inlined;
        weight.nodes += computed_here ? weights_[operand].nodes / uses_[operand] : 1;
        if (computed_here) weight.depth = std::max(weight.depth, weights_[operand].depth + 1);
        weight.cost += computed_here && !worth_keeping_[operand] ? weights_[operand].cost : cost_of_reading;
        weight.costly |= computed_here && weights_[operand].costly;
      }
      if (node.is(Primitive::broadcast)) weight.cost = 0;
      weights_[id] = weight;
      worth_keeping_[id] = uses_[id] > 1 && weight.cost > most_cost_to_repeat && node.size() > 1;
      if (weight.nodes > most_nodes_in_expression || weight.depth > deepest_expression) roles_[id] = Role::root;
    }
  }

  /// Work that is constant along the last axis leaves the inner loop by itself.
  bool repeats_costly_work(int stretched) const {
    return roles_[stretched] == Role::inlined && weights_[stretched].costly &&
           dag_.nodes[stretched].type.shape.back() > 1;
  }

  /// Costly work stays inlined if just one root uses it, and at one index, or if it is done only once to a row.
  void keep_shared_work() {
    constexpr int unused = -1;
    constexpr int several = -2;
    std::vector<int> user(dag_.nodes.size(), unused);
    std::vector<bool> once_to_a_row(dag_.nodes.size(), true);
    for (int id = dag_.size() - 1; id >= 0; --id) {
      const Node& node = dag_.nodes[id];
      if (roles_[id] == Role::dead) continue;
      if (roles_[id] == Role::inlined && worth_keeping_[id] && user[id] == several && !once_to_a_row[id]) {
        roles_[id] = Role::root;
      }
      const bool stretches_row = node.is(Primitive::broadcast) && node.type.shape.back() > 1 &&
                                 dag_.nodes[node.operands[0]].type.shape.back() == 1;
      int root = roles_[id] == Role::inlined ? user[id] : id;
      const bool moves_index = node.is(Primitive::slice) || node.is(Primitive::permute) || node.is(Primitive::window);
      if (moves_index) root = several;
      for (const int operand : node.operands) {
        if (operand == absent) continue;
        user[operand] = user[operand] == unused || user[operand] == root ? root : several;
        if (!stretches_row && (roles_[id] != Role::inlined || !once_to_a_row[id] || moves_index))
          once_to_a_row[operand] = false;
      }
    }
  }

  const Dag& dag_;
  const Capabilities& capabilities_;
  const NodeTable uses_;
  std::vector<Role> roles_;
  std::vector<Weight> weights_;
  std::vector<bool> worth_keeping_;
};

}  // namespace

std::vector<Role> assign_roles(const Dag& dag, const Capabilities& capabilities) {
  return RoleChooser(dag, capabilities).choose();
}

int under_reshapes(const Dag& dag, int node) {
  while (dag.nodes[node].is(Primitive::reshape)) node = dag.nodes[node].operands[0];
  return node;
}

}  // namespace onefold
