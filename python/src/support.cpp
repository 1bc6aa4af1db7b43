#include "support.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>
#include <iterator>

#include "arguments.h"
#include "gil.h"
#include "onefold/composite.h"
#include "onefold/debug_nans.h"
#include "onefold/libraries.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/logic.h"
#include "onefold/plugins.h"
#include "onefold/primitives.h"
#include "onefold/transforms.h"

namespace onefold::python {
namespace {

using namespace nb::literals;

nb::bytes to_bytes(const Tensor& x) {
  require_data(x, "pickle");
  const Tensor on_host = to_device(stop_gradient(x), Device());
  const Tensor dense = on_host.is_contiguous() ? on_host : copy(on_host);
  return nb::bytes(dense.data(), dense.size() * size_of(dense.dtype()));
}

Tensor from_bytes(const nb::bytes& data, Argument<Dims> shape, DType dtype) {
  return blaming("pickle", [&] {
    Tensor x = Tensor::allocate(convert(shape), dtype);
    check(static_cast<std::size_t>(x.size()) * size_of(dtype) == data.size(), ErrorKind::value,
          "the bytes must fill the shape, got ", data.size(), " for ", dtype, " of shape ", x.shape());
    if (x.size() > 0) std::memcpy(x.data(), data.data(), data.size());
    return x;
  });
}

std::vector<DType> native_dtypes(Argument<std::optional<Device>> named) {
  const Device device = convert(named).value_or(default_device());
  std::vector<DType> dtypes;
  std::ranges::copy_if(real_dtypes, std::back_inserter(dtypes), [&](DType dtype) { return device.has(dtype); });
  return dtypes;
}

Tensor checked_positions(const Tensor& positions, std::int64_t size) {
  static const Composite op("check_positions", [](const Tensor& positions, std::int64_t size) {
    return primitive::require(positions, (positions >= 0) & (positions < size), Requirement::position_in_range, size);
  });
  return op(positions, size);
}

nb::object call_strictly(const nb::typed<nb::callable, nb::object()>& function) {
  const StrictScope scope;
  return function();
}

/// nanobind's function types refuse `setattr`. They belong to this module's domain, so no other module sees this.
void extend_type_of(nb::handle function, const char* name, nb::handle value) {
  PyTypeObject* type = Py_TYPE(function.ptr());
  if (PyDict_SetItemString(type->tp_dict, name, value.ptr()) != 0) throw nb::python_error();
  PyType_Modified(type);
}

}  // namespace

void bind_support(nb::module_& support) {
  support.attr("max_rank") = max_rank;
  support.def("libraries", libraries, "The optional libraries that this build uses.");
  support.def("current_device", [] { return default_device().name(); });
  support.def("native_dtypes", native_dtypes, "device"_a.none(), "The real dtypes that it computes in by itself.");
  support.def("is_recorded", is_recorded, "x"_a, "Whether it is traced, or a gradient under way flows through it.");
  support.def("read_only", read_only_view, "x"_a, "A view that cannot be written to.");
  support.def(
      "is_writable_block", [](const Tensor& x) { return x.is_contiguous() && !x.is_read_only(); }, "x"_a,
      "Whether it is row-major, and not read-only.");
  support.def("is_number", &Tensor::is_number, "x"_a, "Whether it stands for a Python number.");
  support.def("checked_positions", checked_positions, "positions"_a, "size"_a,
              "The same integers. One outside [0, size) is an IndexError.");
  support.def("call_strictly", call_strictly, "function"_a, "Calls it, with strict mode on for this thread.");
  support.def(
      "set_debug_nans", [](Argument<bool> is_on) { return set_debug_nans(convert(is_on)); }, "is_on"_a,
      "For this thread. Returns what it was.");
  support.def(
      "text_of", [](const Tensor& x) { return text(x); }, "x"_a);
  support.def("to_bytes", to_bytes, "x"_a, "The elements in row-major order, and in this machine's byte order.");
  support.def("from_bytes", from_bytes, "data"_a, "shape"_a, "dtype"_a, "The inverse of to_bytes, on the CPU.");
}

void open_functions_to_inspection(const nb::module_& module) {
  const nb::object function = module.attr("asarray");
  const nb::object method = module.attr("Tensor").attr("tolist");
  const nb::object bound_method = wrap(Tensor(0)).attr("tolist");
  const nb::object signature = nb::handle(reinterpret_cast<PyObject*>(&PyProperty_Type))(nb::cpp_function(
      [](nb::handle self) { return call_python(package_function("_signatures", "signature_of"), self); }));
  for (const nb::object& example : {function, method, bound_method})
    extend_type_of(example, "__signature__", signature);

  const nb::object by_name = nb::cpp_function([](nb::handle self) -> nb::object { return self.attr("__name__"); });
  extend_type_of(function, "__reduce__", checked(PyInstanceMethod_New(by_name.ptr())));
}

}  // namespace onefold::python
