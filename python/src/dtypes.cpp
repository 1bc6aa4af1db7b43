// The DType class, and what else may stand for a dtype.

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "arguments.h"
#include "gil.h"
#include "support.h"

namespace onefold::python {
namespace {

using namespace nb::literals;

std::optional<DType> dtype_called(nb::handle name) {
  for (const DType dtype : all_dtypes) {
    if (PyUnicode_CompareWithASCIIString(name.ptr(), std::string(name_of(dtype)).c_str()) == 0) return dtype;
  }
  return std::nullopt;
}

/// Goes by the names of classes, so that NumPy is imported only by programs that use it.
bool descends_from(PyTypeObject* type, std::string_view name) {
  const auto ancestors = nb::borrow<nb::tuple>(type->tp_mro);
  for (const nb::handle ancestor : ancestors) {
    if (reinterpret_cast<PyTypeObject*>(ancestor.ptr())->tp_name == name) return true;
  }
  return false;
}

bool is_numpy_dtype(nb::handle object) {
  return PyType_Check(object.ptr()) ? descends_from(reinterpret_cast<PyTypeObject*>(object.ptr()), "numpy.generic")
                                    : descends_from(Py_TYPE(object.ptr()), "numpy.dtype");
}

nb::object equals(nb::handle self, nb::handle other) {
  if (other.type().is(self.type())) return nb::bool_(other.is(self));
  const std::optional<DType> dtype = dtype_named_by(other);
  return dtype ? nb::bool_(*dtype == nb::cast<DType>(self)) : nb::borrow(Py_NotImplemented);
}

}  // namespace

std::optional<DType> dtype_named_by(nb::handle object) {
  if (DType dtype{}; nb::try_cast(object, dtype, false)) return dtype;
  if (PyUnicode_Check(object.ptr())) return dtype_called(object);
  for (const auto& [type, dtype] : {std::pair(&PyBool_Type, DType::bool_),
                                    {&PyLong_Type, DType::int64},
                                    {&PyFloat_Type, DType::float64},
                                    {&PyComplex_Type, DType::complex128}}) {
    if (object.is(nb::handle(type))) return dtype;
  }
  if (!is_numpy_dtype(object)) return std::nullopt;
  static nb::handle name_of_numpys;
  if (!name_of_numpys.is_valid()) name_of_numpys = package_function("_numpy", "name_of_dtype").release();
  return dtype_called(call_python(nb::borrow(name_of_numpys), object));
}

void bind_dtypes(nb::module_& module, nb::module_& support) {
  nb::enum_<DType> dtypes(module, "DType", "The type of a tensor's elements. It equals its name, and NumPy's dtype.");
  for (const DType dtype : all_dtypes) dtypes.value(std::string(name_of(dtype)).c_str(), dtype);
  dtypes.def("__str__", name_of);
  dtypes.def("__repr__", [](DType dtype) { return text("onefold.", dtype); });
  // An enum's hash is that of its name, and so agrees with this.
  dtypes.def("__eq__", equals, "other"_a.none(), nb::sig("def __eq__(self, other: object, /) -> bool"));
  dtypes.def_prop_ro("itemsize", size_of, "Bytes per element.");
  dtypes.def_prop_ro("__numpy_dtype__", [](DType dtype) {
    return nb::borrow<nb::any>(nb::module_::import_("numpy").attr("dtype")(name_of(dtype)));
  });
  dtypes.def(
      "__reduce_ex__",
      [](DType dtype, nb::handle /*protocol*/) {
        return call_python(package_function("_pickling", "reduce_dtype"), dtype);
      },
      nb::sig("def __reduce_ex__(self, protocol: typing.SupportsIndex, /) -> tuple[typing.Any, ...]"));
  support.def(
      "as_dtype",
      [](std::string_view caller, Argument<DType> dtype) { return blaming(caller, [&] { return convert(dtype); }); },
      "caller"_a, "dtype"_a.none(), "The DType that it stands for.");
}

}  // namespace onefold::python
