#include "compiler/fuse/lower.h"

#include <algorithm>

#include "compiler/fuse/indexing.h"
#include "compiler/fuse/signs.h"
#include "core/hash_index.h"
#include "graph/scan.h"

namespace onefold {
namespace {

/// Whether the assignment is the one that first gives a node of that primitive its value.
bool computes(Primitive primitive, const Assignment& assignment, const Placements& placements) {
  return placements.dag().nodes[assignment.node].is(primitive) && !placements[assignment.node];
}

/// One try at adding an assignment to a kernel with a given domain. After a failure its results mean nothing.
class Attempt {
 public:
  Attempt(const Kernel& kernel, const Placements& placements, std::span<const Buffer> buffers)
      : placements_(placements), dag_(placements.dag()), buffers_(buffers) {
    kernel_.code.reserve(kernel.code.size() + 24);
    kernel_.accesses.reserve(kernel.accesses.size() + 4);
    kernel_ = kernel;
    scans_ = kernel.has(Opcode::scan);
  }

  void add(const Assignment& assignment) {
    const Node& node = dag_.nodes[assignment.node];
    const bool reduction = computes(Primitive::reduce, assignment, placements_);
    const std::int64_t size = reduction ? dag_.nodes[node.operands[0]].size() : assignment.part.shape.product();
    Dims domain = kernel_.extents;
    for (int axis = 0; axis < domain.size() && size != kernel_.extents.product(); ++axis) {
      if (kernel_.reduced[axis] != 0 && !reduction && !scans_) domain[axis] = 1;  // one element to each row
    }
    if (size != domain.product()) return give_up(absent);
    Access index{.strides = Layout::row_major(domain).strides};
    for (int axis = 0; axis < domain.size(); ++axis) index.strides[axis] *= domain[axis] > 1 ? 1 : 0;

    int value = absent;
    if (computes(Primitive::scan, assignment, placements_)) {
      value = add_scan(node, index);
    } else {
      value =
          reduction ? add_reduction(node, index) : value_at(assignment.node, through(assignment.part, index, absent));
    }
    Access destination = through(assignment.destination.layout, index, absent);
    destination.buffer = assignment.destination.buffer;
    if (!failed_) kernel_.add(store_of(node.type.dtype, value), destination);
    if (!failed_ && scans_ && !kernel_.has_sound_scans()) give_up(absent);
  }

  bool failed() const { return failed_; }
  int obstacle() const { return obstacle_; }
  const std::optional<AxisSplit>& split() const { return split_; }
  Kernel& kernel() { return kernel_; }

 private:
  /// The instruction that gives a node at one of the indices.
  struct Lowering {
    int node, place, number;
  };

  void give_up(int obstacle) {
    if (!failed_) obstacle_ = obstacle;
    failed_ = true;
  }

  Access through(const Layout& layout, const Access& index, int node) {
    if (failed_) return index;
    if (const std::optional<Access> composed = compose(index, kernel_.extents, layout)) return *composed;
    split_ = helpful_split(index, kernel_.extents, layout);
    if (split_ && scans_ && kernel_.reduced[split_->axis] != 0) split_.reset();
    give_up(node);
    return index;
  }

  /// Turns `index` from one of the operand into one of the result.
  int add_reduction(const Node& node, Access& index) {
    Layout kept = Layout::row_major(node.type.shape);
    kept.shape = dag_.nodes[node.operands[0]].type.shape;
    for (int axis = 0; axis < kept.shape.size(); ++axis) kept.strides[axis] *= node.type.shape[axis] > 1 ? 1 : 0;
    const Access operand_index = std::exchange(index, through(kept, index, absent));
    Dims reduced = index.strides;
    for (std::int64_t& flag : reduced) flag = flag == 0 ? 1 : 0;
    if (kernel_.reduces() && kernel_.reduced != reduced) give_up(absent);
    kernel_.reduced = reduced;
    const int operand = value_at(node.operands[0], operand_index);
    return kernel_.add({.opcode = Opcode::reduce,
                        .dtype = node.type.dtype,
                        .reduction = static_cast<Reduction>(node.attributes[0]),
                        .operands = {operand, absent, absent}});
  }

  int add_scan(const Node& node, const Access& index) {
    Layout position{node.type.shape, Dims::filled(node.type.shape.size(), 0)};
    position.strides[node.attributes[0]] = 1;
    Dims scanned = through(position, index, absent).strides;
    for (std::int64_t& flag : scanned) flag = flag != 0 ? 1 : 0;
    if (kernel_.reduces() && kernel_.reduced != scanned) give_up(absent);
    kernel_.reduced = scanned;
    scans_ = true;
    const int operand = value_at(node.operands[0], index);
    return kernel_.add({.opcode = Opcode::scan,
                        .dtype = node.type.dtype,
                        .reduction = reduction_of_scan(node.attributes),
                        .operands = {operand, absent, absent}});
  }

  int value_at(int node, const Access& index) {
    if (failed_) return 0;
    const auto place = static_cast<int>(std::ranges::find(indices_, index) - indices_.begin());
    if (place == std::ssize(indices_)) indices_.push_back(index);
    return value_at(node, index, place);
  }

  /// `place` is that of `index` among `indices_`.
  int value_at(int node, const Access& index, int place) {
    if (failed_) return 0;
    const std::uint64_t hash = mixed(mixed(0, node), place);
    const int known = known_.find(hash, [&](int i) { return values_[i].node == node && values_[i].place == place; });
    if (known != HashIndex::none) return values_[known].number;
    const int number = compute(node, index, place);
    known_.insert(hash, static_cast<int>(values_.size()));
    values_.push_back({node, place, number});
    return number;
  }

  int compute(int id, const Access& index, int place) {
    const Node& node = dag_.nodes[id];
    const DType dtype = node.type.dtype;
    if (node.is(Primitive::constant)) return constant(node.attributes[0], dtype);
    if (placements_[id]) return read(Opcode::load, *placements_[id], index, id, absent);
    if (node.is(Primitive::iota)) return kernel_.add({.opcode = Opcode::iota, .dtype = dtype}, index);
    if (node.is(Primitive::gather)) return gather(id, index);
    if (node.is_view()) {
      const int x = node.operands[0];
      // An input is in memory already, so it is this identity that a failure must copy.
      if (dag_.nodes[x].kind == Node::Kind::input) return read(Opcode::load, *placements_[x], index, id, absent);
      const Layout operand = Layout::row_major(dag_.nodes[x].type.shape);
      return value_at(x, through(*view_layout(node.primitive, node.attributes, operand), index, id));
    }
    Instruction instruction{.opcode = Opcode::compute, .dtype = dtype, .primitive = node.primitive};
    for (std::size_t i = 0; i < node.operands.size(); ++i)
      instruction.operands[i] = value_at(node.operands[i], index, place);
    if (node.is(Primitive::require)) instruction.slot = check_number(node);
    instruction.decays = node.is(Primitive::exp) && is_never_positive(dag_, node.operands[0]);
    return kernel_.add(instruction);
  }

  int constant(Bits bits, DType dtype) { return kernel_.add({.dtype = dtype, .bits = bits}); }

  int check_number(const Node& node) {
    const Check check{static_cast<Requirement>(node.attributes[0]), node.attributes[1], node.type.dtype,
                      Blame::of(node)};
    return find_or_append(kernel_.checks, check);
  }

  int gather(int id, const Access& index) {
    const Node& node = dag_.nodes[id];
    std::optional<Operand> source = placements_.as_view(node.operands[0]);
    if (!source) {
      give_up(node.operands[0]);
      return 0;
    }
    const std::int64_t stride = std::exchange(source->layout.strides[node.attributes[0]], 0);
    source->layout.shape = node.type.shape;
    int shift = value_at(node.operands[1], index);
    if (stride != 1) {
      shift = kernel_.add({.opcode = Opcode::compute,
                           .dtype = DType::int64,
                           .primitive = Primitive::mul,
                           .operands = {shift, constant(stride, DType::int64), absent}});
    }
    return read(Opcode::gather, *source, index, id, shift);
  }

  int read(Opcode opcode, const Operand& source, const Access& index, int id, int shift) {
    Access access = through(source.layout, index, id);
    access.buffer = source.buffer;
    if (kernel_.writes_to(source.buffer)) {
      // This kernel makes the value, so a load can only be forwarded from its store.
      const int forwarded =
          opcode == Opcode::load && buffers_[source.buffer].is_whole ? kernel_.stored_at(access) : absent;
      if (forwarded == absent) give_up(absent);
      return forwarded;
    }
    return kernel_.add({.opcode = opcode, .dtype = dag_.nodes[id].type.dtype, .operands = {shift, absent, absent}},
                       access);
  }

  Kernel kernel_;
  const Placements& placements_;
  const Dag& dag_;
  std::span<const Buffer> buffers_;
  SmallVector<Access, 8> indices_;
  SmallVector<Lowering, 64> values_;
  HashIndex known_;
  bool scans_ = false;  ///< Its reduced axis may then not be split.
  bool failed_ = false;
  int obstacle_ = absent;
  std::optional<AxisSplit> split_;
};

/// Whether an access from `first_new` on goes across a large buffer that an earlier one goes along. Sharing the loop
/// would then save no read, and one of the two would be strided whichever way it runs.
bool crosses_earlier_access(const Kernel& kernel, std::size_t first_new) {
  constexpr std::int64_t least_elements = 1 << 16;
  if (kernel.extents.product() < least_elements) return false;
  const auto dense_axis = [](const Access& x) { return std::ranges::find(x.strides, 1) - x.strides.begin(); };
  const auto is_full = [](const Access& x) { return x.buffer >= 0 && x.strides.contains(1) && !x.strides.contains(0); };
  const std::span accesses(kernel.accesses);
  return std::ranges::any_of(accesses.subspan(first_new), [&](const Access& added) {
    bool crosses = false;
    for (const Access& earlier : accesses.first(first_new)) {
      if (earlier.buffer != added.buffer || !is_full(earlier) || !is_full(added)) continue;
      if (dense_axis(earlier) == dense_axis(added)) return false;
      crosses = true;
    }
    return crosses;
  });
}

}  // namespace

std::optional<Operand> Placements::as_view(int node) const {
  if (operands_[node]) return operands_[node];
  const Node& view = dag_.nodes[node];
  const std::optional<Operand> source = view.is_view() ? as_view(view.operands[0]) : std::nullopt;
  const std::optional<Layout> layout =
      source ? view_layout(view.primitive, view.attributes, source->layout) : std::nullopt;
  if (!layout) return std::nullopt;
  return Operand{source->buffer, *layout};
}

Kernel empty_kernel_for(const Assignment& assignment, const Placements& placements) {
  const Dag& dag = placements.dag();
  const bool reduction = computes(Primitive::reduce, assignment, placements);
  const bool scans = computes(Primitive::scan, assignment, placements);
  const Dims& shape = reduction ? dag.nodes[dag.nodes[assignment.node].operands[0]].type.shape : assignment.part.shape;
  // The domain starts with the axes that the assignment cannot do without, so that only a node can be an obstacle.
  Kernel kernel;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const Node& node = dag.nodes[assignment.node];
    const std::int64_t is_reduced =
        (reduction && node.type.shape[axis] == 1) || (scans && node.attributes[0] == axis) ? 1 : 0;
    const bool merges = assignment.part.is_contiguous() && assignment.destination.layout.is_contiguous() &&
                        !kernel.extents.empty() && kernel.reduced.back() == is_reduced;
    if (merges) {
      kernel.extents.back() *= shape[axis];
    } else {
      kernel.extents.push_back(shape[axis]);
      kernel.reduced.push_back(is_reduced);
    }
  }
  return kernel;
}

Lowered lower(const Assignment& assignment, Kernel& kernel, const Placements& placements,
              std::span<const Buffer> buffers) {
  std::optional<Kernel> refined;
  while (true) {
    Attempt attempt(refined ? *refined : kernel, placements, buffers);
    attempt.add(assignment);
    if (!attempt.failed()) {
      if (crosses_earlier_access(attempt.kernel(), kernel.accesses.size())) return {};
      kernel = std::move(attempt.kernel());
      return {.added = true};
    }
    if (!attempt.split()) return {.obstacle = attempt.obstacle()};
    if (!refined) refined = kernel;
    refined->split_axis(attempt.split()->axis, attempt.split()->inner_extent);
  }
}

}  // namespace onefold
