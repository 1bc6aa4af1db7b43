#include "compiler/fuse/vendor_calls.h"

#include "compiler/fuse/fuser.h"

namespace onefold {
namespace {

class VendorFuser final : public Fuser {
 public:
  VendorFuser(const Dag& dag, const Signature& signature, const Capabilities& capabilities)
      : Fuser(dag, signature, capabilities), vendor_(*capabilities.vendor) {}

 protected:
  /// A composite places all its results. Calls read constants and views where they are.
  bool needs_place(int id) const override {
    const Node& node = dag_.nodes[id];
    const bool is_free = !vendor_.has_compiler() && (node.is_view() || node.is(Primitive::constant));
    return node.kind != Node::Kind::result && (!is_free || is_output(id));
  }

  void place(int id) override {
    const Node& node = dag_.nodes[id];
    if (node.kind == Node::Kind::composite) return place_composite(id);
    const bool is_routine = node.is(Primitive::matmul) || node.is(Primitive::scan) || node.is(Primitive::argsort);
    if (!is_routine && !node.is(Primitive::scatter)) return Fuser::place(id);
    const Operand memory = memory_for(id);
    list_.buffers[memory.buffer].is_whole = is_routine;
    if (!is_routine) add_assignment(assignment_of(node.operands[0], memory), 0);
    add_call(id, memory);
    placements_.set(id, memory);
  }

  void add_assignment(const Assignment& assignment, int earliest_step) override {
    const auto& [node, part, destination] = assignment;
    if (!vendor_.has_compiler()) return add_call(node, destination);
    Kernel kernel = alone(assignment);
    while (!vendor_.takes(kernel)) {
      const int declined = placements_[node] ? absent : declined_under(node, destination.buffer);
      if (declined == absent) return add_call(node, destination);
      place(declined);
      kernel = alone(assignment);
    }
    join_or_append(assignment, std::move(kernel), earliest_step);
  }

  bool join(const Assignment& assignment, Kernel& kernel) override {
    Kernel larger = kernel;
    if (!Fuser::join(assignment, larger) || !vendor_.takes(larger)) return false;
    kernel = std::move(larger);
    return true;
  }

  /// A call computes a whole node, never a part of one.
  std::vector<Assignment> in_equal_parts(const std::vector<Assignment>& assignments) const override {
    return assignments;
  }

 private:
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
    Call call{.outputs = {{node.type.dtype, destination.layout, destination.buffer}}, .blamed = Blame::of(node)};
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
    call.blamed = Blame::of(node);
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

  /// The deepest node under this one that the vendor would not compile by itself, or `absent`.
  int declined_under(int id, int unread_buffer) {
    for (const int operand : dag_.nodes[id].operands) {
      const Node& node = dag_.nodes[operand];
      if (placements_[operand] || node.is(Primitive::constant) ||
          vendor_.takes(alone(assignment_of(operand, {unread_buffer, Layout::row_major(node.type.shape)})))) {
        continue;
      }
      const int deeper = declined_under(operand, unread_buffer);
      if (deeper != absent) return deeper;
      if (!node.is_view()) return operand;
    }
    return absent;
  }

  const Vendor& vendor_;
};

}  // namespace

StepList fuse_for_vendor(const Dag& dag, const Signature& signature, const Capabilities& capabilities) {
  return VendorFuser(dag, signature, capabilities).run();
}

}  // namespace onefold
