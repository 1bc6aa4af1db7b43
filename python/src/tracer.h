// Tracing a Python function into a graph.
#pragma once

#include <memory>
#include <optional>

#include "onefold/graph.h"
#include "tree.h"

namespace onefold::python {

inline constexpr LeafRules floats_vary{.float_tensors = true};
inline constexpr LeafRules floats_fixed{.float_tensors = false};

/// A Python function, with what it takes to call it on a flat list of tensors.
struct Signature {
  Layout arguments;  ///< (args, kwargs)
  Layout results;
  nb::object rule;

  Tensors differentiate(const Backward& call) const;
};

std::shared_ptr<Signature> signature_of(const Layout& arguments);

struct Traced {
  std::shared_ptr<Signature> signature;  ///< Shared with the graph's derivative rule, which may outlive this.
  std::optional<Graph> graph;
  bool composite = false;
  std::vector<int> python_results = {};  ///< The positions of those that a plain call gives as Python numbers.

  nb::object run(const Tensors& leaves) const;
};

/// A function, and how to trace it.
struct Tracer {
  nb::object function;
  TraceOptions options;
  nb::object rule;           ///< Takes (gradient, output, args, kwargs), and returns one gradient per item of args.
  bool is_compiled = false;  ///< Its traces stand for calls of it. Otherwise they are graphs, whose results are new.

  /// An `Observer` for one trace. It watches what the function can reach now.
  nb::object observer(const Tree& arguments) const;
  Traced trace_as(const Tree& arguments, nb::handle observer) const;
  /// No result means that the function may need the values of its floats.
  std::optional<Traced> try_trace_as(const Tree& arguments, nb::handle observer) const;
};

}  // namespace onefold::python
