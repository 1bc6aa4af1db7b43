// scan, while_loop, cond and checkpoint on flat lists of tensors.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "gil.h"
#include "onefold/control_flow.h"
#include "support.h"

namespace onefold::python {
namespace {

using namespace nb::literals;

/// `function` takes a list of tensors and returns one. It must outlive the result.
Function traced(const char* name, const nb::callable& function) {
  return [name, &function](const Tensors& tensors) {
    const bool is_observed = Tracing::active();
    const Tracing tracing;
    if (is_observed) return nb::cast<Tensors>(call_python(function, tensors));
    return nb::cast<Tensors>(call_python(package_function("_observer", "run_mapped"), function, tensors, name));
  };
}

}  // namespace

void bind_control_flow(nb::module_& tracing) {
  tracing.def(
      "scan",
      [](const nb::callable& function, const Tensors& init, const Tensors& xs, std::optional<std::int64_t> length,
         bool reverse) {
        const auto step = [&](Tensors carry, const Tensors& x) {
          carry.insert(carry.end(), x.begin(), x.end());
          const Tensors results = traced("scan", function)(carry);
          const auto ys = results.begin() + std::min(std::ssize(init), std::ssize(results));
          return Scanned{{results.begin(), ys}, {ys, results.end()}};
        };
        auto [carry, ys] = scan(step, init, xs, {length, reverse});
        return std::pair(std::move(carry), std::move(ys));
      },
      "fn"_a, "init"_a, "xs"_a, "length"_a.none(), "reverse"_a,
      "fn takes the carry and then the slices, and gives the carry and then the ys.");
  tracing.def(
      "while_loop",
      [](const nb::callable& condition, const nb::callable& body, const Tensors& init) {
        const auto holds = [&](const Tensors& carry) { return traced("while_loop", condition)(carry).at(0); };
        return while_loop(holds, traced("while_loop", body), init);
      },
      "cond"_a, "body"_a, "init"_a);
  tracing.def(
      "cond",
      [](const Tensor& predicate, const nb::callable& if_true, const nb::callable& if_false, const Tensors& operands) {
        return cond(predicate, traced("cond", if_true), traced("cond", if_false), operands);
      },
      "pred"_a, "true_fn"_a, "false_fn"_a, "operands"_a);
  tracing.def(
      "checkpoint",
      [](const nb::callable& function, const Tensors& arguments) {
        return checkpoint(traced("checkpoint", function), arguments);
      },
      "fn"_a, "arguments"_a);
}

}  // namespace onefold::python
