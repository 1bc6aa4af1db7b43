#include "dataclasses.h"

#include "gil.h"
#include "support.h"

namespace onefold::python {

bool is_plain_dataclass(nb::handle value) {
  static PyObject* const fields = PyUnicode_InternFromString("__dataclass_fields__");
  PyTypeObject* const type = Py_TYPE(value.ptr());
  return type->tp_new == PyBaseObject_Type.tp_new && _PyType_Lookup(type, fields) != nullptr;
}

nb::dict attributes_of(nb::handle instance) {
  static PyObject* const state_of =
      PyObject_GetAttrString(reinterpret_cast<PyObject*>(&PyBaseObject_Type), "__getstate__");
  // None, its dict, or a pair of those and a dict of its slots.
  const nb::object state = call_python(nb::borrow(state_of), instance);
  if (PyDict_CheckExact(state.ptr())) return nb::borrow<nb::dict>(state);
  nb::dict attributes;
  for (const nb::handle table : PyTuple_Check(state.ptr()) ? nb::borrow<nb::tuple>(state) : nb::make_tuple(state)) {
    if (!table.is_none()) attributes.update(table);
  }
  return attributes;
}

StaticAttributes::StaticAttributes(nb::handle instance) {
  static nb::handle static_fields;
  if (!static_fields.is_valid()) static_fields = package_function("_trees", "static_fields").release();
  marked_ = call_python(nb::borrow(static_fields), instance.type());
}

bool StaticAttributes::contains(nb::handle name) const {
  static PyObject* const pythons_prefix = PyUnicode_InternFromString("__");
  return !PyUnicode_CheckExact(name.ptr()) || PySet_Contains(marked_.ptr(), name.ptr()) == 1 ||
         PyUnicode_Tailmatch(name.ptr(), pythons_prefix, 0, PY_SSIZE_T_MAX, -1) == 1;
}

nb::object blank_instance(nb::handle type) {
  return checked(PyBaseObject_Type.tp_new(reinterpret_cast<PyTypeObject*>(type.ptr()), nb::tuple().ptr(), nullptr));
}

void set_attribute(nb::handle instance, nb::handle name, nb::handle value) {
  if (PyObject_GenericSetAttr(instance.ptr(), name.ptr(), value.ptr()) != 0) throw nb::python_error();
}

}  // namespace onefold::python
