// Compiled Python functions, which keep a trace for each signature.

#include <nanobind/stl/string.h>

#include <algorithm>
#include <memory>

#include "gil.h"
#include "guards.h"
#include "observer.h"
#include "onefold/call_rules.h"
#include "support.h"
#include "tracer.h"

namespace onefold::python {
namespace {

using namespace nb::literals;

/// A function that keeps one graph for each signature that it was called with lately.
class Compiled {
 public:
  Compiled(nb::callable function, std::string name, bool composite, const nb::object& rule)
      : tracer_{std::move(function), {std::move(name), composite}, rule.is_none() ? nb::object() : rule, true} {}

  nb::object call(nb::handle args, nb::handle kwargs) {
    const Tree varying(args, kwargs, floats_vary);
    Miss miss = Miss::none;
    std::shared_ptr<const Entry> entry = find(varying.layout, miss);
    if (entry == nullptr) {
      entry = add(varying, miss, [&](nb::handle observer) {
        return tracer_.try_trace_as(varying, observer).value_or(Traced{signature_of(varying.layout), std::nullopt});
      });
    }
    // Within a trace, a graph cannot give a Python number.
    const bool needs_values = !entry->traced.python_results.empty() && varying.has_floats && Tracing::active();
    try {
      if (entry->traced.graph && !needs_values) return run(*entry, varying, miss);
    } catch (const detail::NumberError&) {
      if (!varying.has_floats) throw;  // otherwise the function itself will say what comes of these values
    }

    const Tree fixed(args, kwargs, floats_fixed);
    std::shared_ptr<const Entry> exact = find(fixed.layout, miss);
    try {
      // The traced floats of an enclosing function have no values to fix, so that finds `entry` again.
      if (exact == nullptr || !exact->traced.graph) {
        exact = add(fixed, miss, [&](nb::handle observer) { return tracer_.trace_as(fixed, observer); });
      }
    } catch (...) {
      if (!entry->traced.graph) forget(entry);  // the floats were not the cause
      throw;
    }
    return run(*exact, fixed, miss);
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

  /// Why a call was traced.
  enum class Miss : std::uint8_t { none, arguments, changed_state, unwatchable };

  nb::object run(const Entry& entry, const Tree& arguments, Miss miss) {
    nb::object result = entry.traced.run(arguments.leaves);
    misses_in_a_row_ = miss == Miss::none ? 0 : misses_in_a_row_ + 1;
    return result;
  }

  /// A first trace may fill a cache, and the first few calls may well differ in their arguments.
  void warn_if_always_traced(Miss miss, const nb::object& cause) {
    const int patience = miss == Miss::unwatchable ? 1 : miss == Miss::changed_state ? 3 : 7;
    if (has_warned_ || misses_in_a_row_ < patience || Tracing::active()) return;
    has_warned_ = true;
    call_python(package_function("_observer", "warn_of_retracing"), tracer_.options.name, cause,
                miss == Miss::changed_state);
  }

  // Comparing and freeing Python objects can run any code, other calls of this function included. So each step below
  // holds its own reference, and leaves the list whole before it lets one go.

  std::shared_ptr<const Entry> find(const Layout& arguments, Miss& miss) {
    const Unobserved unobserved;
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      std::shared_ptr<const Entry> entry = entries_[i];
      if (!entry->traced.signature->arguments.matches(arguments)) continue;
      if (i < entries_.size()) std::rotate(entries_.begin(), entries_.begin() + i, entries_.begin() + i + 1);
      if (!entry->guards.hold()) {
        miss = Miss::changed_state;
        forget(entry);
        return nullptr;
      }
      if (!unobserved.observer().is_none() && entry->traced.graph)
        call_python(unobserved.observer().attr("inherit"), entry->guards.facts());
      return entry;
    }
    miss = Miss::arguments;
    return nullptr;
  }

  void forget(const std::shared_ptr<const Entry>& entry) { std::erase(entries_, entry); }

  template <class Trace>
  std::shared_ptr<const Entry> add(const Tree& arguments, Miss miss, const Trace& trace) {
    const Unobserved unobserved;
    const nb::object observer = tracer_.observer(arguments);
    const auto entry = std::make_shared<Entry>(Entry{trace(observer), {}});
    if (const std::optional<Graph>& graph = entry->traced.graph) {
      // The facts, or why there are none.
      const nb::object settled = call_python(observer.attr("settle"), graph->reusable(), unobserved.observer());
      if (nb::isinstance<nb::str>(settled)) {
        warn_if_always_traced(Miss::unwatchable, settled);
        return entry;
      }
      warn_if_always_traced(miss, nb::none());
      if (!has_warned_of_comparing_ && !Tracing::active()) {
        has_warned_of_comparing_ = nb::cast<bool>(
            call_python(package_function("_observer", "warn_of_comparing"), tracer_.options.name, settled));
      }
      entry->guards = Guards(settled);
    }
    entries_.insert(entries_.begin(), entry);
    if (entries_.size() > capacity) forget(std::shared_ptr(entries_.back()));
    return entry;
  }

  Tracer tracer_;
  std::vector<std::shared_ptr<const Entry>> entries_;  ///< The last used comes first.
  std::int64_t misses_in_a_row_ = 0;
  bool has_warned_ = false;
  bool has_warned_of_comparing_ = false;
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

}  // namespace

void bind_compile(nb::module_& tracing) {
  bind_guards(tracing);
  bind_observer(tracing);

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
