#include "compiler/contract/borders.h"

namespace onefold {
namespace {

constexpr std::int64_t least_bytes_inside = 16 << 10;  // less is filled sooner than further kernels start

/// The padding that the kernel starts, if it does nothing else.
const Node* padding_begun_by(const Kernel& kernel, const StepList& list, const Dag& graph) {
  if (kernel.code.size() != 2 || kernel.code[0].opcode != Opcode::constant) return nullptr;
  const int id = list.buffers[kernel.accesses[0].buffer].node;
  if (id == absent || !graph.nodes[id].is(Primitive::overwrite)) return nullptr;
  const Node& node = graph.nodes[id];
  const Node& inside = graph.nodes[node.operands[1]];
  const int rank = node.type.shape.size();
  const bool suits = kernel.extents.product() == node.size() && inside.size() < node.size() &&
                     dims_in(node.attributes, 1, rank) == Dims::filled(rank, 1) &&
                     inside.size() * size_of(node.type.dtype) >= least_bytes_inside;
  return suits ? &node : nullptr;
}

/// For each axis, a kernel for the slabs before and after the inside, which share it if they are equally thick.
void add_borders(const Kernel& fill, const Node& padding, const Dims& inside, std::vector<Step>& steps) {
  Layout rest = Layout::row_major(padding.type.shape);
  for (int axis = 0; axis < inside.size(); ++axis) {
    const std::int64_t before = padding.attributes[axis];
    const std::int64_t end = before + inside[axis];
    const std::int64_t after = rest.shape[axis] - end;
    Kernel kernel;
    for (const auto& [first, thickness] : {std::pair<std::int64_t, std::int64_t>(0, before), {end, after}}) {
      if (thickness == 0) continue;
      Access slab{fill.accesses[0].buffer, rest.offset + first * rest.strides[axis]};
      if (before != after || first == 0) kernel = {};
      kernel.extents = {};
      for (int i = 0; i < inside.size(); ++i) {
        const std::int64_t extent = i == axis ? thickness : rest.shape[i];
        if (extent == 1) continue;
        kernel.extents.push_back(extent);
        slab.strides.push_back(rest.strides[i]);
      }
      kernel.reduced = Dims::filled(kernel.extents.size(), 0);
      kernel.add(store_of(padding.type.dtype, kernel.add(fill.code[0])), slab);
      if (before != after || first != 0) steps.emplace_back(kernel);
    }
    rest.offset += before * rest.strides[axis];
    rest.shape[axis] = inside[axis];
  }
}

}  // namespace

void fill_only_borders(StepList& list, const Dag& graph) {
  std::vector<Step> steps;
  steps.reserve(list.steps.size());
  for (Step& step : list.steps) {
    const auto* kernel = std::get_if<Kernel>(&step);
    if (const Node* padding = kernel != nullptr ? padding_begun_by(*kernel, list, graph) : nullptr) {
      add_borders(*kernel, *padding, graph.nodes[padding->operands[1]].type.shape, steps);
    } else {
      steps.push_back(std::move(step));
    }
  }
  list.steps = std::move(steps);
}

}  // namespace onefold
