#include "tracer.h"

#include <nanobind/stl/string.h>

#include <algorithm>

#include "arguments.h"
#include "gil.h"
#include "observer.h"
#include "onefold/call_rules.h"
#include "onefold/ops/creation.h"
#include "support.h"

namespace onefold::python {
namespace {

/// These functions, and the objects among their arguments.
nb::list roots_of(std::initializer_list<nb::handle> functions, const Layout& arguments) {
  nb::list roots;
  for (const nb::handle function : functions) {
    if (function.is_valid()) roots.append(function);
  }
  for (const nb::object& held : arguments.objects()) roots.append(held);
  return roots;
}

bool same_tensors(const Tensors& a, const Tensors& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) { return &x.state() == &y.state(); });
}

}  // namespace

Tensors Signature::differentiate(const Backward& call) const {
  const Tracing tracing;
  const Unobserved unobserved;
  Tensors gradients(call.gradients.begin(), call.gradients.end());
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = zeros_like(call.outputs[i]);
  }
  const nb::object both = arguments.rebuild(call.inputs);
  const nb::object found =
      call_python(rule, results.rebuild(gradients), results.rebuild(call.outputs), both[0], both[1]);
  return arguments.gather(nb::make_tuple(found, nb::none()));
}

std::shared_ptr<Signature> signature_of(const Layout& arguments) {
  return {new Signature{arguments, {}, {}}, DeleteWithGil()};
}

nb::object Traced::run(const Tensors& leaves) const {
  const Tensors results = (*graph)(leaves);
  if (composite)
    return signature->results.rebuild(results, [](Tensor x) -> nb::object { return to_python(std::move(x)); });
  if (python_results.empty() || Tracing::active()) return signature->results.rebuild(results);
  std::vector<nb::object> objects;
  objects.reserve(results.size());
  for (const Tensor& result : results) objects.push_back(wrap(result));
  for (const int position : python_results) objects[position] = to_lists(results[position]);
  return signature->results.rebuild_around(objects);
}

nb::object Tracer::observer(const Tree& arguments) const {
  // Within another trace, it may capture that one's floats.
  const bool has_floats = Tracing::active() || arguments.has_float_leaves;
  return call_python(package_function("_observer", "Observer"), options.name,
                     roots_of({function, rule}, arguments.layout), has_floats, is_compiled);
}

Traced Tracer::trace_as(const Tree& arguments, nb::handle observer) const {
  const std::shared_ptr<Signature> signature = signature_of(arguments.layout);
  const auto flat = [&](const Tensors& leaves) {
    const Tracing tracing;
    const NumpyFloats numpy_floats(arguments.has_numpy_floats);
    const nb::object both = arguments.layout.rebuild(leaves);
    const Tree before(both, floats_fixed);
    const nb::object result = call_python(observer.attr("run"), function, both[0], both[1]);
    const Tree after(both, floats_fixed);
    check(after.layout.matches(before.layout) && same_tensors(after.leaves, before.leaves), ErrorKind::trace,
          options.name,
          ": a traced function must not change the lists, dicts and dataclasses among its arguments; return new "
          "ones, or write to their tensors in place");
    Tree results = blaming(options.name, [&] { return Tree(result, {.any_object = false}); });
    signature->results = std::move(results.layout);
    // The rule is traced by the first gradient that needs it, and that trace serves every call of this graph.
    if (rule.is_valid())
      signature->rule = call_python(observer.attr("pinned"), rule, roots_of({rule}, arguments.layout));
    return std::move(results.leaves);
  };
  TraceOptions with_rule = options;
  if (rule.is_valid()) with_rule.rule = [signature](const Backward& call) { return signature->differentiate(call); };
  Traced traced{signature, std::nullopt, options.composite};
  detail::CallRules rules{is_compiled, arguments.has_float_leaves};
  if (arguments.has_float_leaves) rules.arithmetic_results = &traced.python_results;
  traced.graph = detail::trace_call(flat, arguments.leaves, with_rule, rules);
  return traced;
}

std::optional<Traced> Tracer::try_trace_as(const Tree& arguments, nb::handle observer) const {
  try {
    return trace_as(arguments, observer);
  } catch (const nb::python_error& error) {
    if (!arguments.has_floats || !error.matches(PyExc_Exception)) throw;
    if (!nb::cast<bool>(call_python(observer.attr("allows_retry"), error.value()))) throw;
    return std::nullopt;
  }
}

}  // namespace onefold::python
