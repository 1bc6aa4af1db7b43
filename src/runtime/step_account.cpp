#include "runtime/step_account.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/ir/control_flow.h"
#include "compiler/ir/loop.h"
#include "graph/call_site.h"

namespace onefold {
namespace {

/// The elements that a strided access reaches.
std::int64_t reach_of(const Dims& shape, const Dims& strides) {
  std::int64_t count = 1;
  for (int axis = 0; axis < shape.size(); ++axis) count *= strides[axis] != 0 ? shape[axis] : 1;
  return count;
}

/// Adds up the bytes and the arithmetic of steps.
class Tally {
 public:
  std::int64_t flops() const { return flops_; }

  /// Windows and stencils reach an element several times, so no buffer counts for more than its size.
  template <class SizeOf>
  std::int64_t bytes(const SizeOf& size_of_buffer) const {
    std::int64_t total = 0;
    for (const auto& [use, traffic] : traffic_)
      total += std::min(traffic.bytes, size_of_buffer(use.first, traffic.dtype));
    return total;
  }

  void operator()(const Kernel& kernel) {
    std::vector<unsigned> varies(kernel.code.size());  // a bit for each axis along which a value changes
    for (std::size_t i = 0; i < kernel.code.size(); ++i) {
      const Instruction& x = kernel.code[i];
      for (const int operand : x.used()) varies[i] |= varies[operand];
      if (x.has_access()) varies[i] |= axes_in(kernel.accesses[x.slot].strides);
      if (x.opcode == Opcode::scan) varies[i] |= axes_in(kernel.reduced);
      const std::int64_t points = points_in(kernel.extents, varies[i]);
      if (x.reads()) touch(kernel.accesses[x.slot].buffer, false, points, x.dtype);
      if (x.writes()) {
        const Access& access = kernel.accesses[x.slot];
        touch(access.buffer, true, reach_of(kernel.extents, access.strides), x.dtype);
      }
      const bool joins = x.opcode == Opcode::reduce || x.opcode == Opcode::scan || x.opcode == Opcode::accumulate;
      if (is_floating(x.dtype) && (joins || (x.opcode == Opcode::compute && is_arithmetic(x.primitive))))
        flops_ += x.is(Primitive::fma) ? 2 * points : points;
      if (x.opcode == Opcode::reduce) varies[i] &= ~axes_in(kernel.reduced);
    }
  }

  void operator()(const Matmul& product) {
    touch(product.a, false, product.dtype);
    touch(product.b, false, product.dtype);
    touch(product.result, true, product.result_dtype());
    flops_ += 2 * product.result.layout.shape.product() * product.a.layout.shape.back();
  }

  void operator()(const Contraction& contraction) {
    for (const Kernel* kernel : contraction.kernels()) (*this)(*kernel);
    flops_ += 2 * contraction.extents().product();
  }

  void operator()(const Scatter& scatter) {
    const std::int64_t updates = scatter.updates.layout.shape.product();
    touch(scatter.index, false, DType::int64);
    touch(scatter.updates, false, scatter.dtype);
    touch(scatter.target.buffer, true, updates, scatter.dtype);
    if (scatter.base) {
      touch(*scatter.base, false, scatter.dtype);
      touch(scatter.target, true, scatter.dtype);
    }
    if (is_floating(scatter.dtype) && scatter.mode != ScatterMode::set) flops_ += updates;
  }

  void operator()(const AlongAxis& along) {
    const bool sorts = along.primitive == Primitive::argsort;
    touch(along.source, false, along.dtype);
    touch(along.result, true, sorts ? DType::int64 : along.dtype);
    if (!sorts && is_floating(along.dtype)) flops_ += along.source.layout.shape.product();
  }

  void operator()(const Loop& loop) {
    touch_all(loop.operands, loop.results);
    for (std::size_t i = 0; i < loop.bodies.size(); ++i) {
      Tally tile;
      for (const Step& step : loop.bodies[i]->work.steps) std::visit(tile, step);
      flops_ += tile.flops() * loop.form->bodies[i].tile_count;
    }
  }

  /// Where data decides what runs, the arithmetic is not known.
  void operator()(const ControlFlow& step) {
    touch_all(step.operands, step.results);
    if (step.code->form.has_predicate()) return;
    Tally turn;
    for (const Step& inner : step.code->bodies[0].steps) std::visit(turn, inner);
    flops_ += turn.flops() * step.code->form.length;
  }

  // The arithmetic of a library's or a vendor's routine is not known.

  void operator()(const Lapack& step) {
    for (const Operand& operand : step.operands) touch(operand, false, step.dtype);
    touch(step.result, true, step.dtype);
  }

  void operator()(const Call& call) { touch_all(call.inputs, call.outputs); }

 private:
  struct Traffic {
    std::int64_t bytes = 0;
    DType dtype = DType::float32;
  };

  static unsigned axes_in(const Dims& nonzero) {
    unsigned axes = 0;
    for (int axis = 0; axis < nonzero.size(); ++axis) axes |= nonzero[axis] != 0 ? 1U << axis : 0;
    return axes;
  }

  static std::int64_t points_in(const Dims& extents, unsigned axes) {
    std::int64_t points = 1;
    for (int axis = 0; axis < extents.size(); ++axis) points *= (axes >> axis & 1U) != 0 ? extents[axis] : 1;
    return points;
  }

  void touch(int buffer, bool writes, std::int64_t elements, DType dtype) {
    if (buffer == Contraction::tile) return;
    Traffic& traffic = traffic_[{buffer, writes}];
    traffic = {traffic.bytes + elements * size_of(dtype), dtype};
  }

  void touch_all(const std::vector<Argument>& inputs, const std::vector<Argument>& outputs) {
    for (const auto& [arguments, writes] : {std::pair(&inputs, false), {&outputs, true}}) {
      for (const Argument& x : *arguments) {
        if (x.present && x.buffer != Access::no_buffer) touch({x.buffer, x.layout}, writes, x.dtype);
      }
    }
  }

  void touch(const Operand& operand, bool writes, DType dtype) {
    touch(operand.buffer, writes, reach_of(operand.layout.shape, operand.layout.strides), dtype);
  }

  std::int64_t flops_ = 0;
  std::map<std::pair<int, bool>, Traffic> traffic_;  ///< By buffer, and whether it is written.
};

/// Works out which nodes of the graph each step computes, from the buffers that it writes.
class Attribution {
 public:
  explicit Attribution(const Compilation& c)
      : graph_(c.graph), roots_(c.steps.steps.size()), computed_by_(c.graph.nodes.size(), absent) {
    std::vector<std::vector<int>> nodes_in(c.steps.buffers.size());
    const auto first_output = std::ssize(c.signature.inputs);
    for (int buffer = 0; buffer < c.steps.buffer_count(); ++buffer) {
      const auto output = buffer - first_output;
      int node = c.steps.buffers[buffer].node;
      if (node == absent && output >= 0 && output < std::ssize(graph_.outputs)) node = graph_.outputs[output];
      if (node != absent) nodes_in[buffer] = {node};
    }
    // Backward, since partial results have no node, and stand for what is made of them.
    for (int step = static_cast<int>(roots_.size()) - 1; step >= 0; --step) {
      std::vector<int>& roots = roots_[step];
      for_each_buffer(c.steps.steps[step], [&](int buffer, bool writes) {
        if (!writes) return;
        for (const int node : nodes_in[buffer]) find_or_append(roots, node);
      });
      for (const int root : roots) computed_by_[root] = step;
      for_each_buffer(c.steps.steps[step], [&](int buffer, bool writes) {
        if (!writes && buffer >= std::ssize(c.signature.facts) && nodes_in[buffer].empty()) nodes_in[buffer] = roots;
      });
    }
  }

  /// Those of the step, in the order of the graph. A step that only copies has just its roots.
  std::vector<const CallSite*> call_sites(int step) const {
    std::set<int> nodes;
    std::vector<int> pending = roots_[step];
    const std::set<int> roots(pending.begin(), pending.end());
    while (!pending.empty()) {
      const int id = pending.back();
      pending.pop_back();
      if (!nodes.insert(id).second) continue;
      for (const int operand : graph_.nodes[id].operands) {
        if (operand != absent && (computed_by_[operand] == absent || computed_by_[operand] >= step))
          pending.push_back(operand);
      }
    }
    std::vector<const CallSite*> sites;
    const auto note = [&](int id) {
      if (const CallSite* site = graph_.nodes[id].site.get()) find_or_append(sites, site);
    };
    for (const int id : nodes) {
      const Node& node = graph_.nodes[id];
      if (node.kind != Node::Kind::input && !node.is_view() && !node.is(Primitive::constant)) note(id);
    }
    if (sites.empty()) std::ranges::for_each(roots, note);
    return sites;
  }

 private:
  const Dag& graph_;
  std::vector<std::vector<int>> roots_;  ///< For each step.
  std::vector<int> computed_by_;         ///< For each node that has memory, the first step to write it.
};

StepAccount account_for(const Compilation& c, const Attribution& attribution, int step) {
  Tally tally;
  std::visit(tally, c.steps.steps[step]);
  const auto size_of_buffer = [&](std::size_t buffer, DType dtype) {
    const auto& [inputs, outputs, output_dtypes, facts] = c.signature;
    if (buffer >= facts.size()) return c.steps.buffers[buffer].bytes;
    const Layout& layout = buffer < inputs.size() ? inputs[buffer] : outputs[buffer - inputs.size()];
    return reach_of(layout.shape, layout.strides) * size_of(dtype);
  };
  StepAccount account{.bytes = tally.bytes(size_of_buffer), .flops = tally.flops()};
  std::vector<std::string> names;
  for (const CallSite* site : attribution.call_sites(step)) {
    find_or_append(names, site->operator_name);
    if (account.source.file.empty()) account.source = site->source;
  }
  for (const std::string& name : names) account.operators += (account.operators.empty() ? "" : " + ") + name;
  if (names.empty()) account.operators = c.call->name;
  return account;
}

}  // namespace

std::vector<StepAccount> account_for_steps(const Compilation& compilation) {
  const Attribution attribution(compilation);
  std::vector<StepAccount> accounts;
  accounts.reserve(compilation.steps.steps.size());
  for (int step = 0; step < std::ssize(compilation.steps.steps); ++step)
    accounts.push_back(account_for(compilation, attribution, step));
  return accounts;
}

}  // namespace onefold
