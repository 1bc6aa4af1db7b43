// Python functions as graphs: tracing them, caching the traces, and showing them.

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>

#include "gil.h"
#include "guards.h"
#include "onefold/graph.h"
#include "onefold/ops/creation.h"
#include "support.h"
#include "tree.h"

namespace onefold::python {
namespace {

using namespace nb::literals;

constexpr LeafRules floats_vary{.float_tensors = true};
constexpr LeafRules floats_fixed{.float_tensors = false};

/// A Python function, with what it takes to call it on a flat list of tensors.
struct Signature {
  Layout arguments;  ///< (args, kwargs)
  Layout results;
  nb::object rule;

  Tensors differentiate(const Backward& call) const;
};

Tensors Signature::differentiate(const Backward& call) const {
  const Tracing tracing;
  Tensors gradients(call.gradients.begin(), call.gradients.end());
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = zeros_like(call.outputs[i]);
  }
  const nb::object both = arguments.rebuild(call.inputs);
  const nb::object found =
      call_python(rule, results.rebuild(gradients), results.rebuild(call.outputs), both[0], both[1]);
  return arguments.gather(nb::make_tuple(found, nb::none()));
}

struct Traced {
  std::shared_ptr<Signature> signature;  ///< Shared with the graph's derivative rule, which may outlive this.
  std::optional<Graph> graph;
  bool composite = false;

  nb::object run(const Tensors& leaves) const {
    // Outside a trace, arithmetic on Python floats alone is a Python float again, as it is without `compile`.
    const auto plain = [](Tensor x) { return x.is_number() && !Tracing::active() ? to_lists(x) : wrap(std::move(x)); };
    const auto named = [](Tensor x) { return wrap(x.is_number() ? asarray(x) : std::move(x)); };
    return signature->results.rebuild((*graph)(leaves), composite ? +named : +plain);
  }
};

std::shared_ptr<Signature> signature_of(const Layout& arguments) {
  return {new Signature{arguments, {}, {}}, DeleteWithGil()};
}

/// A `Watch` of what these functions and the objects among their arguments can reach now.
nb::object watch_of(std::initializer_list<nb::handle> functions, const Layout& arguments) {
  nb::list roots;
  for (const nb::handle function : functions) {
    if (function.is_valid()) roots.append(function);
  }
  for (const nb::object& held : arguments.objects()) roots.append(held);
  return call_python(package_function("_watch", "Watch"), roots);
}

bool same_tensors(const Tensors& a, const Tensors& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) { return &x.state() == &y.state(); });
}

/// A function, and how to trace it.
struct Tracer {
  nb::object function;
  TraceOptions options;
  nb::object rule;  ///< Takes (gradient, output, args, kwargs), and returns one gradient per item of args.

  nb::object watch(const Tree& arguments) const { return watch_of({function, rule}, arguments.layout); }

  Traced trace_as(const Tree& arguments) const {
    const std::shared_ptr<Signature> signature = signature_of(arguments.layout);
    const auto flat = [&](const Tensors& leaves) {
      const Tracing tracing;
      const nb::object both = arguments.layout.rebuild(leaves);
      const Tree before(both, floats_fixed);
      const nb::object result = apply_python(function, both[0], both[1]);
      const Tree after(both, floats_fixed);
      check(after.layout.matches(before.layout) && same_tensors(after.leaves, before.leaves), ErrorKind::trace,
            options.name,
            ": a traced function must not change the lists and dicts among its arguments; return new "
            "ones, or write to their tensors in place");
      Tree results = blaming(options.name, [&] { return Tree(result, {.any_object = false}); });
      signature->results = std::move(results.layout);
      // The rule is traced by the first gradient that needs it, and that trace serves every call of this graph.
      if (rule.is_valid())
        signature->rule = call_python(watch_of({rule}, arguments.layout).attr("pinned"), rule, options.name);
      return std::move(results.leaves);
    };
    TraceOptions with_rule = options;
    if (rule.is_valid()) with_rule.rule = [signature](const Backward& call) { return signature->differentiate(call); };
    return {signature, trace(flat, arguments.leaves, with_rule), options.composite};
  }

  /// No result means that the function may need the values of its floats.
  std::optional<Traced> try_trace_as(const Tree& arguments, nb::handle watch) const {
    try {
      return trace_as(arguments);
    } catch (const nb::python_error& error) {
      if (!arguments.has_floats || !error.matches(PyExc_Exception)) throw;
      if (!nb::cast<bool>(call_python(watch.attr("allows_retry"), error.value()))) throw;
      return std::nullopt;
    }
  }
};

/// A function that keeps one graph for each signature that it was called with lately.
class Compiled {
 public:
  Compiled(nb::callable function, std::string name, bool composite, const nb::object& rule)
      : tracer_{std::move(function), {std::move(name), composite}, rule.is_none() ? nb::object() : rule} {}

  nb::object call(nb::handle args, nb::handle kwargs) {
    const Tree varying(args, kwargs, floats_vary);
    std::shared_ptr<const Entry> entry = find(varying.layout);
    if (entry == nullptr) {
      entry = add(varying, [&](nb::handle watch) {
        return tracer_.try_trace_as(varying, watch).value_or(Traced{signature_of(varying.layout), std::nullopt});
      });
    }
    if (entry->traced.graph) return entry->traced.run(varying.leaves);

    const Tree fixed(args, kwargs, floats_fixed);
    std::shared_ptr<const Entry> exact = find(fixed.layout);
    try {
      if (exact == nullptr) exact = add(fixed, [&](nb::handle /*watch*/) { return tracer_.trace_as(fixed); });
    } catch (...) {
      forget(entry);  // the floats were not the cause
      throw;
    }
    return exact->traced.run(fixed.leaves);
  }

  int traverse(visitproc visit, void* arg) const {
    Py_VISIT(tracer_.function.ptr());
    Py_VISIT(tracer_.rule.ptr());
    for (const auto& entry : entries_) {
      if (const int stop = entry->guards.traverse(visit, arg)) return stop;
      if (finalized_) continue;
      const Signature& signature = *entry->traced.signature;
      Py_VISIT(signature.rule.ptr());
      for (const nb::object& held : signature.arguments.objects()) Py_VISIT(held.ptr());
      for (const nb::object& held : signature.results.objects()) Py_VISIT(held.ptr());
    }
    return 0;
  }

  /// `traverse` claims the signatures, though a tape may share them. Letting go of them here, before the collector
  /// decides, shows it what a tape still needs. It finalizes an object once only, so the claim ends here too.
  void finalize() {
    finalized_ = true;
    const auto dropped = std::exchange(entries_, {});
  }

  void clear() {
    finalize();
    tracer_.function = nb::none();
    tracer_.rule.reset();
  }

 private:
  static constexpr std::size_t capacity = 256;

  struct Entry {
    Traced traced;  ///< Without a graph, it says that this signature is traced with its floats fixed.
    Guards guards;
  };

  // Comparing and freeing Python objects can run any code, other calls of this function included. So each step below
  // holds its own reference, and leaves the list whole before it lets one go.

  std::shared_ptr<const Entry> find(const Layout& arguments) {
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      std::shared_ptr<const Entry> entry = entries_[i];
      if (!entry->traced.signature->arguments.matches(arguments)) continue;
      if (i < entries_.size()) std::rotate(entries_.begin(), entries_.begin() + i, entries_.begin() + i + 1);
      if (entry->guards.hold()) return entry;
      forget(entry);
      break;
    }
    return nullptr;
  }

  void forget(const std::shared_ptr<const Entry>& entry) { std::erase(entries_, entry); }

  template <class Trace>
  std::shared_ptr<const Entry> add(const Tree& arguments, const Trace& trace) {
    const nb::object watch = tracer_.watch(arguments);
    const auto entry = std::make_shared<Entry>(Entry{trace(watch), {}});
    if (const std::optional<Graph>& graph = entry->traced.graph) {
      const nb::object facts = graph->reusable() ? call_python(watch.attr("settled_facts")) : nb::none();
      if (facts.is_none()) return entry;
      entry->guards = Guards(facts);
    }
    entries_.insert(entries_.begin(), entry);
    if (entries_.size() > capacity) forget(std::shared_ptr(entries_.back()));
    return entry;
  }

  Tracer tracer_;
  std::vector<std::shared_ptr<const Entry>> entries_;  ///< The last used comes first.
  bool finalized_ = false;
};

Compiled* compiled_of(PyObject* self) { return nb::inst_ready(self) ? nb::inst_ptr<Compiled>(self) : nullptr; }

PyObject* call_compiled(PyObject* self, PyObject* args, PyObject* kwargs) noexcept {
  try {
    Compiled* compiled = compiled_of(self);
    check(compiled != nullptr, ErrorKind::state, "compile: the function was not initialised");
    return compiled->call(args, kwargs).release().ptr();
  } catch (...) {
    restore_exception();
    return nullptr;
  }
}

int traverse_compiled(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  const Compiled* compiled = compiled_of(self);
  return compiled != nullptr ? compiled->traverse(visit, arg) : 0;
}

void finalize_compiled(PyObject* self) {
  const nb::error_scope pending;
  if (Compiled* compiled = compiled_of(self)) compiled->finalize();
}

int clear_compiled(PyObject* self) {
  if (Compiled* compiled = compiled_of(self)) compiled->clear();
  return 0;
}

/// One trace of a function, to look at or to call.
struct GraphObject {
  Traced traced;
  LeafRules rules;

  static GraphObject of(const Tracer& tracer, const nb::tuple& args, const nb::dict& kwargs) {
    const Tree varying(args, kwargs, floats_vary);
    if (auto traced = tracer.try_trace_as(varying, tracer.watch(varying))) return {*traced, floats_vary};
    return {tracer.trace_as(Tree(args, kwargs, floats_fixed)), floats_fixed};
  }

  Tensors leaves_of(const nb::args& args, const nb::kwargs& kwargs) const {
    Tree arguments(args, kwargs, rules);
    if (!traced.signature->arguments.matches(arguments.layout)) {
      fail(ErrorKind::value, "Graph: the arguments must have the nesting, shapes, dtypes, device and static values ",
           "that it was traced with, got ", nb::repr(args).c_str(), " and ", nb::repr(kwargs).c_str());
    }
    return std::move(arguments.leaves);
  }
};

void bind_graph(nb::module_& module, nb::module_& tracing) {
  nb::class_<KernelReport>(module, "KernelReport", "One kernel of an Explanation.")
      .def_ro("schedule", &KernelReport::schedule,
              "map, row, column or split; or the name of a step that is not fused.")
      .def_ro("path", &KernelReport::path, "What runs it: avx512, avx2, portable, onednn, blas, or a device.")
      .def_ro("code", &KernelReport::code, "Its loops and instructions.")
      .def("__repr__",
           [](const KernelReport& self) { return text("<", self.schedule, " kernel on ", self.path, ">"); });

  nb::class_<Explanation>(module, "Explanation", "How a function runs on given arguments. Print it to see all.")
      .def_ro("traced", &Explanation::traced, "The graph, as the function's own calls.")
      .def_ro("primitives", &Explanation::primitives, "The graph, decomposed.")
      .def_ro("kernels", &Explanation::kernels, "The kernels, in the order that they run.")
      .def("__repr__", &Explanation::to_string);

  nb::class_<GraphObject>(module, "Graph", "A function, traced for one set of shapes and dtypes. See graph_of.")
      .def(
          "__call__",
          [](const GraphObject& self, const nb::args& args, const nb::kwargs& kwargs) {
            return nb::borrow<nb::any>(self.traced.run(self.leaves_of(args, kwargs)));
          },
          "Runs it, fused.")
      .def(
          "explain",
          [](const GraphObject& self, const nb::args& args, const nb::kwargs& kwargs) {
            return self.traced.graph->explain(self.leaves_of(args, kwargs));
          },
          "How it runs on these arguments.")
      .def(
          "decompose",
          [](GraphObject self, const std::vector<std::string>& keep) {
            self.traced.graph = self.traced.graph->decompose(keep);
            return self;
          },
          "keep"_a = nb::tuple(), "The graph in primitives, but for the composites named in keep.")
      .def(
          "operators", [](const GraphObject& self) { return self.traced.graph->operators(); },
          "The name of each operator that it calls, in order.")
      .def(
          "to_dot", [](const GraphObject& self) { return self.traced.graph->to_dot(); }, "In Graphviz's DOT language.")
      .def("__repr__", [](const GraphObject& self) { return self.traced.graph->to_string(); });

  tracing.def("trace", [](nb::callable function, std::string name, const nb::args& args, const nb::kwargs& kwargs) {
    return GraphObject::of({std::move(function), {std::move(name)}, {}}, args, kwargs);
  });
}

}  // namespace

void bind_compile(nb::module_& module, nb::module_& tracing) {
  bind_graph(module, tracing);
  bind_guards(tracing);

  static const std::array<PyType_Slot, 5> slots{{{Py_tp_call, reinterpret_cast<void*>(call_compiled)},
                                                 {Py_tp_traverse, reinterpret_cast<void*>(traverse_compiled)},
                                                 {Py_tp_finalize, reinterpret_cast<void*>(finalize_compiled)},
                                                 {Py_tp_clear, reinterpret_cast<void*>(clear_compiled)},
                                                 {}}};
  nb::class_<Compiled>(tracing, "Compiled", nb::type_slots(slots.data()))
      .def(nb::init<nb::callable, std::string, bool, const nb::object&>(), "fn"_a, "name"_a, "composite"_a,
           "rule"_a.none());
}

}  // namespace onefold::python
