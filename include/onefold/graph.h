#pragma once

#include <functional>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "onefold/operator.h"

namespace onefold {

using Function = std::function<Tensors(const Tensors&)>;

struct KernelReport {
  std::string schedule;  ///< "map", "row", "column", "split" or "reduction"; or the name of an unfused step.
  std::string path;      ///< What runs it: a CPU path, a library such as "blas", a device or a `plugin_path`.
  std::string code;      ///< Its loops and instructions.
};

/// How a function runs on given arguments.
struct Explanation {
  std::string traced;      ///< The graph, as the function's own calls.
  std::string primitives;  ///< The graph, decomposed.
  std::vector<KernelReport> kernels;

  std::string to_string() const;
};

struct TraceOptions {
  std::string name = "compiled";
  /// A composite takes the blame for errors within it, rounds half types once, and may not write to its arguments.
  /// Otherwise the graph gives what its calls give one by one.
  bool composite = false;
  /// Replaces the derived gradient. It sees the arguments as inputs, and no attributes.
  Operator::Rule rule = nullptr;
};

/// A function, traced for one set of shapes and dtypes.
class Graph {
 public:
  /// Runs it, fused. Tensors that the function captured are read afresh, and arguments that it wrote are written.
  Tensors operator()(std::span<const Tensor> arguments) const;

  /// False if the function captured a tensor of an enclosing `grad` or trace, so that the graph serves one call only.
  bool reusable() const;

  /// Replaces each composite by its definition, down to primitives, but for the composites named in `keep`.
  Graph decompose(const std::vector<std::string>& keep = {}) const;

  /// The name of each operator that it calls, in order.
  std::vector<std::string> operators() const;
  std::string to_string() const;
  /// In Graphviz's DOT language.
  std::string to_dot() const;
  Explanation explain(std::span<const Tensor> arguments) const;

  struct State;
  explicit Graph(std::shared_ptr<const State> state) : state_(std::move(state)) {}

 private:
  std::shared_ptr<const State> state_;
};

/// Calls `function` on traced stand-ins for `arguments`. Host numbers among them stay variable.
Graph trace(const Function& function, std::span<const Tensor> arguments, const TraceOptions& options = {});

std::ostream& operator<<(std::ostream& stream, const Graph& graph);
std::ostream& operator<<(std::ostream& stream, const Explanation& explanation);

}  // namespace onefold
