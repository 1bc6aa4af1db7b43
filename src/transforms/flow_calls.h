// How traced functions become calls of a `Flow`.
#pragma once

#include "graph/flow.h"
#include "onefold/graph.h"

namespace onefold {

struct TracedBody {
  Dag graph;
  Tensors captures;
  Device device;
  bool has_source_lines = false;
};

/// Traces `function` on stand-ins for `arguments`. Its device is that of `neighbours`, or else of what it captures.
TracedBody trace_body(const Function& function, const Tensors& arguments, const Tensors& neighbours);

/// Calls `flow`, which has no bodies yet, on `inputs` and the captures. For a cond, the outputs of the graph are those
/// of the false branch and then those of the true one.
///
/// Equal flows are one operator. So a plain call finds its plan again, and a gradient finds the forward pass.
Tensors call_flow(const Flow& flow, const TracedBody& body, Tensors inputs);

/// A cond or a checkpoint. `branches` takes nothing, and gives the results of each branch in turn. The predicate is a
/// 0-D bool, or undefined for a checkpoint.
Tensors call_branches(const Tensor& predicate, const std::function<Tensors()>& branches, const Tensors& neighbours);

/// Runs `work` on stand-ins for `arguments`, in a trace that is then dropped: to learn what types a body would give.
void probe(const Tensors& arguments, const std::function<void(const Tensors&)>& work);

/// The derivative rule of a flow. The last results of a scan are its carries as each turn found them.
Tensors flow_gradients(const Flow& flow, const Backward& call);

/// The flow, for each item of a batch. `is_batched` says which inputs have the batch's axis. See batching.h.
Tensors batched_flow(const Flow& flow, const Tensors& inputs, Attributes is_batched, std::int64_t batch_size);

inline Tensors joined(std::span<const Tensor> first, std::span<const Tensor> second) {
  Tensors both(first.begin(), first.end());
  both.insert(both.end(), second.begin(), second.end());
  return both;
}

/// `tensors[begin:end]`.
inline Tensors part_of(std::span<const Tensor> tensors, std::size_t begin, std::size_t end) {
  return joined(tensors.subspan(begin, end - begin), {});
}

}  // namespace onefold
