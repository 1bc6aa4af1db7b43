#include "compiler/fuse/fuse.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <unordered_map>

#include "compiler/fuse/lower.h"
#include "compiler/fuse/merge.h"
#include "compiler/fuse/roots.h"
#include "compiler/fuse/rows_and_columns.h"
#include "core/cache.h"
#include "core/matrix_layout.h"

namespace onefold {
namespace {

constexpr int most_equal_parts = 16;
constexpr int siblings_to_try = 4;
constexpr int no_step = -1;

Assignment assignment_of(int node, const Operand& destination) {
  return {node, Layout::row_major(destination.layout.shape), destination};
}

Operand with_axis_last(Operand operand, int axis) {
  for (Dims* dims : {&operand.layout.shape, &operand.layout.strides})
    std::rotate(dims->begin() + axis, dims->begin() + axis + 1, dims->end());
  return operand;
}

/// Cuts the assignments along their last axis into parts of one size, which can share a loop, unless that makes too
/// many.
std::vector<Assignment> in_equal_parts(const std::vector<Assignment>& assignments) {
  std::int64_t unit = 0;
  std::int64_t total = 0;
  for (const Assignment& assignment : assignments) {
    unit = std::gcd(unit, assignment.part.shape.product());
    total += assignment.part.shape.product();
  }
  if (total / unit > most_equal_parts) return assignments;
  std::vector<Assignment> parts;
  for (Assignment assignment : assignments) {
    const std::int64_t count = assignment.part.shape.product() / unit;
    int axis = assignment.part.shape.size() - 1;
    while (axis > 0 && assignment.part.shape[axis] == 1) --axis;
    if (assignment.part.shape[axis] % count != 0) return assignments;
    const std::int64_t width = assignment.part.shape[axis] / count;
    assignment.part.shape[axis] = assignment.destination.layout.shape[axis] = width;
    for (std::int64_t i = 0; i < count; ++i) {
      parts.push_back(assignment);
      assignment.part.offset += width * assignment.part.strides[axis];
      assignment.destination.layout.offset += width * assignment.destination.layout.strides[axis];
    }
  }
  return parts;
}

/// Takes the roots in order, and puts each into the last kernel that it depends on, or one that reads what it reads,
/// or a new one.
class Fuser {
 public:
  Fuser(const Dag& dag, std::span<const Layout> inputs, std::span<const Layout> outputs,
        const Capabilities& capabilities)
      : dag_(dag),
        inputs_(inputs),
        outputs_(outputs),
        capabilities_(capabilities),
        vendor_(capabilities.vendor),
        roles_(assign_roles(dag)),
        placements_(dag) {}

  StepList run() {
    for (std::size_t i = 0; i < inputs_.size() + outputs_.size(); ++i) add_buffer(0);
    // A contiguous output is the memory of its node. Any other is a copy, which usually joins that node's kernel.
    std::vector<Assignment> copies;
    for (int i = 0; i < std::ssize(outputs_); ++i) {
      if (dag_.outputs[i] == absent || dag_.nodes[dag_.outputs[i]].size() == 0) continue;
      const int root = under_reshapes(dag_, dag_.outputs[i]);
      const int buffer = static_cast<int>(inputs_.size()) + i;
      if (!outputs_[i].is_contiguous() || !output_buffers_.try_emplace(root, buffer).second) {
        copies.push_back(assignment_of(dag_.outputs[i], {buffer, outputs_[i]}));
      }
    }
    for (int id = 0; id < dag_.size(); ++id) {
      if (roles_[id] == Role::root && needs_place(id)) place(id);
    }
    for (const Assignment& copy : copies) add_assignment(copy);
    if (vendor_ == nullptr) merge_into_users(fused_.steps, is_whole_);
    remove_dead_stores();
    if (fuse_rows_and_columns(fused_, is_whole_, capabilities_)) remove_dead_stores();
    return std::move(fused_);
  }

 private:
  struct BufferUse {
    int last_writer = no_step;
    std::vector<int> full_readers;
  };

  int add_buffer(std::int64_t bytes) {
    fused_.buffer_bytes.push_back(bytes);
    uses_.emplace_back();
    is_whole_.push_back(true);
    return static_cast<int>(uses_.size()) - 1;
  }

  /// A composite places all its results. A vendor's calls read constants and views where they are.
  bool needs_place(int id) const {
    const Node& node = dag_.nodes[id];
    const bool is_free =
        vendor_ != nullptr && !vendor_->has_compiler() && (node.is_view() || node.is(Primitive::constant));
    return node.kind != Node::Kind::result && (!is_free || output_buffers_.contains(id));
  }

  Operand memory_for(int id) {
    const Node& node = dag_.nodes[id];
    const auto output = output_buffers_.find(id);
    return {output != output_buffers_.end() ? output->second : add_buffer(node.size() * size_of(node.type.dtype)),
            Layout::row_major(node.type.shape)};
  }

  void place(int id) {
    const Node& node = dag_.nodes[id];
    if (node.kind == Node::Kind::input) {
      const auto position = static_cast<int>(node.attributes[0]);
      return placements_.set(id, {position, inputs_[position]});
    }
    if (node.kind == Node::Kind::composite) return place_composite(id);
    const Operand memory = memory_for(id);
    const bool is_routine = node.is(Primitive::matmul) || node.is(Primitive::scan) || node.is(Primitive::argsort);
    if (vendor_ != nullptr && (is_routine || node.is(Primitive::scatter))) {
      is_whole_[memory.buffer] = is_routine;
      if (!is_routine) add_assignment(assignment_of(node.operands[0], memory));
      add_call(id, memory);
    } else if (node.is(Primitive::matmul)) {
      add_step(
          Matmul{dag_.nodes[node.operands[0]].type.dtype, matrix(node.operands[0]), matrix(node.operands[1]), memory});
    } else if (node.is(Primitive::lapack)) {
      Lapack step{
          node.type.dtype, LapackProblem::of(node.attributes), {}, memory, node.callee ? node.callee->name : "lapack"};
      for (const int operand : node.operands) step.operands.push_back(view(operand));
      add_step(std::move(step));
    } else if (node.is(Primitive::scan) || node.is(Primitive::argsort)) {
      const auto axis = static_cast<int>(node.attributes[0]);
      add_step(AlongAxis{node.primitive, dag_.nodes[node.operands[0]].type.dtype,
                         node.is(Primitive::argsort) && node.attributes[1] != 0,
                         with_axis_last(view(node.operands[0]), axis), with_axis_last(memory, axis)});
    } else if (node.is(Primitive::scatter)) {
      place_scatter(node, memory);
    } else if (node.is(Primitive::overwrite)) {
      is_whole_[memory.buffer] = false;
      add_assignment(assignment_of(node.operands[0], memory));
      Key region = node.attributes;
      const Dims& shape = dag_.nodes[node.operands[1]].type.shape;
      region.insert(region.end(), shape.begin(), shape.end());
      add_assignment(
          assignment_of(node.operands[1], {memory.buffer, *view_layout(Primitive::slice, region, memory.layout)}),
          uses_[memory.buffer].last_writer + 1);
    } else if (node.is(Primitive::concat)) {
      is_whole_[memory.buffer] = false;
      std::vector<Assignment> parts;
      collect_parts(node, memory, parts);
      if (vendor_ == nullptr && node.attributes[0] == node.type.shape.size() - 1) parts = in_equal_parts(parts);
      for (const Assignment& part : parts) add_assignment(part);
    } else {
      add_assignment(assignment_of(id, memory));
    }
    placements_.set(id, memory);
  }

  void place_scatter(const Node& node, const Operand& memory) {
    is_whole_[memory.buffer] = false;
    const auto axis = static_cast<int>(node.attributes[0]);
    // A kernel copies faster than a scatter, which is left to do so only where it will touch much of the copy.
    Dims covered = dag_.nodes[node.operands[1]].type.shape;
    const std::int64_t updates = std::exchange(covered[axis], node.type.shape[axis]);
    const bool copies = capabilities_.checking_scatter && covered == node.type.shape && 4 * updates >= covered[axis];
    const std::optional<Operand> base = copies ? placements_.as_view(node.operands[0]) : std::nullopt;
    if (!base) add_assignment(assignment_of(node.operands[0], memory));
    add_step(Scatter{node.type.dtype, static_cast<ScatterMode>(node.attributes[1]), axis, view(node.operands[1]),
                     view(node.operands[2]), memory, base, node.callee ? node.callee->name : ""});
  }

  void collect_parts(const Node& concat, Operand region, std::vector<Assignment>& parts) const {
    const std::int64_t axis = concat.attributes[0];
    for (const int part : concat.operands) {
      region.layout.shape = dag_.nodes[part].type.shape;
      const int inner = under_reshapes(dag_, part);
      if (roles_[inner] == Role::nested) {
        collect_parts(dag_.nodes[inner], {region.buffer, *region.layout.reshaped(dag_.nodes[inner].type.shape)}, parts);
      } else {
        parts.push_back(assignment_of(part, region));
      }
      region.layout.offset += region.layout.shape[axis] * region.layout.strides[axis];
    }
  }

  Operand view(int node) {
    if (!placements_.as_view(node)) place(node);
    return *placements_.as_view(node);
  }

  Operand matrix(int node) {
    const Layout layout = view(node).layout;
    if (!is_row_major_matrix(layout) && !is_column_major_matrix(layout)) place(node);
    return view(node);
  }

  /// The node as a constant, or as a view of memory. What is neither is computed first.
  Argument argument(int id) {
    const Node& node = dag_.nodes[id];
    const Dims& shape = node.type.shape;
    if (!placements_[id] && node.is(Primitive::constant)) {
      return {node.type.dtype,
              {shape, Dims::filled(shape.size(), 0)},
              Access::no_buffer,
              static_cast<Bits>(node.attributes[0])};
    }
    if (!placements_[id] && node.is_view()) {
      Argument source = argument(node.operands[0]);
      if (!view_layout(node.primitive, node.attributes, source.layout)) {
        place(node.operands[0]);
        source = argument(node.operands[0]);
      }
      source.layout = *view_layout(node.primitive, node.attributes, source.layout);
      return source;
    }
    if (!placements_[id]) place(id);
    return {node.type.dtype, placements_[id]->layout, placements_[id]->buffer};
  }

  void add_call(int id, const Operand& destination) {
    const Node& node = dag_.nodes[id];
    Call call{.outputs = {{node.type.dtype, destination.layout, destination.buffer}},
              .blamed = node.callee ? node.callee->name : ""};
    if (placements_[id] || node.is_view() || node.is(Primitive::constant)) {
      call.inputs = {argument(id)};
    } else {
      call.primitive = node.primitive;
      call.attributes = node.attributes;
      for (const int operand : node.operands) {
        call.inputs.push_back(node.is(Primitive::scatter) && call.inputs.empty() ? call.outputs[0] : argument(operand));
      }
    }
    add_step(std::move(call));
  }

  void place_composite(int id) {
    const Node& node = dag_.nodes[id];
    Call call = call_of(*node.callee);
    call.blamed = node.callee->name;
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      if (!call.inputs[i].present) continue;
      const bool is_number = call.inputs[i].is_number;
      call.inputs[i] = argument(node.operands[i]);
      call.inputs[i].is_number = is_number;
    }
    for (int i = 0; i < std::ssize(call.outputs); ++i) {
      if (!call.outputs[i].present) continue;
      placements_.set(id + i, memory_for(id + i));
      call.outputs[i].buffer = placements_[id + i]->buffer;
    }
    add_step(std::move(call));
  }

  void add_step(Step step) {
    fused_.steps.push_back(std::move(step));
    const int number = static_cast<int>(fused_.steps.size()) - 1;
    for_each_buffer(fused_.steps.back(), [&](int buffer, bool writes) {
      if (writes) uses_[buffer].last_writer = number;
    });
  }

  /// The assignment as a kernel of its own.
  Kernel alone(const Assignment& assignment) {
    while (true) {
      Kernel kernel = empty_kernel_for(assignment, placements_);
      const Lowered result = lower(assignment, kernel, placements_, is_whole_);
      if (result.added) return kernel;
      if (result.obstacle == absent || placements_[result.obstacle])
        throw std::logic_error("onefold: cannot lower an assignment");
      place(result.obstacle);
    }
  }

  /// The deepest node under this one that the vendor would not compile by itself, or `absent`.
  int declined_under(int id, int unread_buffer) {
    for (const int operand : dag_.nodes[id].operands) {
      const Node& node = dag_.nodes[operand];
      if (placements_[operand] || node.is(Primitive::constant) ||
          vendor_->takes(alone(assignment_of(operand, {unread_buffer, Layout::row_major(node.type.shape)})))) {
        continue;
      }
      const int deeper = declined_under(operand, unread_buffer);
      if (deeper != absent) return deeper;
      if (!node.is_view()) return operand;
    }
    return absent;
  }

  bool join(const Assignment& assignment, int step) {
    auto* kernel = std::get_if<Kernel>(&fused_.steps[step]);
    if (kernel == nullptr || kernel->is_full()) return false;
    if (vendor_ == nullptr) return lower(assignment, *kernel, placements_, is_whole_).added;
    Kernel larger = *kernel;
    if (!lower(assignment, larger, placements_, is_whole_).added || !vendor_->takes(larger)) return false;
    *kernel = std::move(larger);
    return true;
  }

  void add_assignment(const Assignment& assignment, int earliest_step = 0) {
    if (vendor_ != nullptr && !vendor_->has_compiler()) return add_call(assignment.node, assignment.destination);
    Kernel kernel = alone(assignment);
    while (vendor_ != nullptr && !vendor_->takes(kernel)) {
      const int declined =
          placements_[assignment.node] ? absent : declined_under(assignment.node, assignment.destination.buffer);
      if (declined == absent) return add_call(assignment.node, assignment.destination);
      place(declined);
      kernel = alone(assignment);
    }
    int producer = no_step;
    std::vector<int> fully_read;
    for (const Instruction& instruction : kernel.code) {
      if (!instruction.reads()) continue;
      const Access& access = kernel.accesses[instruction.slot];
      producer = std::max(producer, uses_[access.buffer].last_writer);
      if (!access.strides.contains(0)) find_or_append(fully_read, access.buffer);
    }
    BufferUse& destination = uses_[assignment.destination.buffer];
    std::vector<int> candidates{producer, destination.last_writer};
    for (const int buffer : fully_read) {
      const std::vector<int>& readers = uses_[buffer].full_readers;
      const auto recent = std::min<std::ptrdiff_t>(std::ssize(readers), siblings_to_try);
      std::for_each(readers.end() - recent, readers.end(), [&](int step) { find_or_append(candidates, step); });
    }
    const auto joined = std::ranges::find_if(
        candidates, [&](int step) { return step >= std::max(producer, earliest_step) && join(assignment, step); });
    const int step = joined != candidates.end() ? *joined : static_cast<int>(fused_.steps.size());
    if (joined == candidates.end()) fused_.steps.emplace_back(std::move(kernel));
    destination.last_writer = std::max(destination.last_writer, step);
    for (const int buffer : fully_read) {
      std::vector<int>& readers = uses_[buffer].full_readers;
      if (readers.empty() || readers.back() != step) readers.push_back(step);
    }
  }

  void remove_dead_stores() {
    std::vector<bool> wanted(fused_.buffer_bytes.size());
    std::fill_n(wanted.begin(), inputs_.size() + outputs_.size(), true);
    for (auto step = fused_.steps.rbegin(); step != fused_.steps.rend(); ++step) {
      if (auto* kernel = std::get_if<Kernel>(&*step)) {
        *kernel = kernel->pruned([&](const Access& access) { return wanted[access.buffer]; });
      }
      for_each_buffer(*step, [&](int buffer, bool /*writes*/) { wanted[buffer] = true; });
    }
    std::erase_if(fused_.steps, [](const Step& step) {
      return std::holds_alternative<Kernel>(step) && std::get<Kernel>(step).code.empty();
    });
  }

  const Dag& dag_;
  std::span<const Layout> inputs_;
  std::span<const Layout> outputs_;
  Capabilities capabilities_;
  const Vendor* vendor_;
  const std::vector<Role> roles_;
  Placements placements_;
  std::unordered_map<int, int> output_buffers_;
  std::vector<BufferUse> uses_;
  std::vector<bool> is_whole_;
  StepList fused_;
};

}  // namespace

StepList fuse(const Dag& dag, std::span<const Layout> inputs, std::span<const Layout> outputs,
              const Capabilities& capabilities) {
  return Fuser(dag, inputs, outputs, capabilities).run();
}

}  // namespace onefold
