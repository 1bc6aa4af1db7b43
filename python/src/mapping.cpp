// vmap, jvp and jacobian on flat lists of tensors, and what takes nested values apart for them.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "gil.h"
#include "onefold/transforms.h"
#include "support.h"
#include "tree.h"

namespace onefold::python {
namespace {

using namespace nb::literals;

/// `function` takes a list of tensors and returns one. It must outlive the result.
Function flat(const nb::callable& function) {
  return [&function](const Tensors& tensors) { return nb::cast<Tensors>(call_python(function, tensors)); };
}

}  // namespace

void bind_mapping(nb::module_& tracing) {
  nb::class_<Tree>(tracing, "Nest", "A nested value, split into its tensors and the rest.")
      .def(
          "__init__",
          [](Tree* self, nb::handle value, bool floats) {
            new (self) Tree(value, {.float_tensors = floats, .every_dataclass = floats});
          },
          "value"_a.none(), "floats"_a)
      .def_static(
          "of_results",
          [](nb::handle value) {
            return Tree(value, {.float_tensors = true, .any_object = false, .integer_tensors = true});
          },
          "value"_a.none(), "Every number is a tensor here, and an object that could hide one is refused.")
      .def_prop_ro("leaves", [](const Tree& self) { return self.leaves; })
      .def(
          "rebuild",
          [](const Tree& self, const std::vector<nb::object>& leaves) {
            check(leaves.size() == self.leaves.size(), ErrorKind::value, "rebuild: the count of leaves must be ",
                  self.leaves.size(), ", got ", leaves.size());
            return nb::borrow<nb::any>(self.layout.rebuild_around(leaves));
          },
          "leaves"_a, "The value again, with these in place of its tensors.")
      .def(
          "gather",
          [](const Tree& self, nb::handle value) {
            std::vector<std::optional<Tensor>> found;
            for (const Tensor& x : self.layout.gather(value))
              found.push_back(x.defined() ? std::optional(x) : std::nullopt);
            return found;
          },
          "value"_a.none(),
          "What a value that nests alike has in the place of each tensor. None may stand for any part.");

  tracing.def(
      "vmap",
      [](const nb::callable& function, const Tensors& arguments, const MappedAxes& in_axes) {
        const auto traced = [&](const Tensors& items) {
          const bool is_observed = Tracing::active();
          const Tracing tracing;
          if (is_observed) return flat(function)(items);
          return nb::cast<Tensors>(call_python(package_function("_observer", "run_mapped"), function, items));
        };
        return vmap(traced, arguments, in_axes);
      },
      "fn"_a, "arguments"_a, "in_axes"_a);
  tracing.def(
      "jvp",
      [](const nb::callable& function, const Tensors& primals, const std::vector<std::optional<Tensor>>& given) {
        Tensors tangents;
        for (const std::optional<Tensor>& tangent : given) tangents.push_back(tangent.value_or(Tensor()));
        Jvp result = jvp(flat(function), primals, tangents);
        return std::pair(std::move(result.outputs), std::move(result.tangents));
      },
      "fn"_a, "primals"_a, "tangents"_a);
  tracing.def(
      "jacobian",
      [](const nb::callable& function, const Tensors& primals) { return jacobian(flat(function), primals); }, "fn"_a,
      "primals"_a);
}

}  // namespace onefold::python
