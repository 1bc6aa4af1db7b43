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
  nb::dict attributes;
  for (const nb::handle table : PyTuple_Check(state.ptr()) ? nb::borrow<nb::tuple>(state) : nb::make_tuple(state)) {
    if (!table.is_none()) attributes.update(table);
  }
  return attributes;
}

bool is_static_attribute(nb::handle instance, nb::handle name) {
  static nb::handle is_static;
  if (!is_static.is_valid()) is_static = package_function("_trees", "is_static").release();
  return call_python(nb::borrow(is_static), instance.type(), name).is(Py_True);
}

nb::object blank_instance(nb::handle type) {
  return checked(PyBaseObject_Type.tp_new(reinterpret_cast<PyTypeObject*>(type.ptr()), nb::tuple().ptr(), nullptr));
}

void set_attribute(nb::handle instance, nb::handle name, nb::handle value) {
  if (PyObject_GenericSetAttr(instance.ptr(), name.ptr(), value.ptr()) != 0) throw nb::python_error();
}

}  // namespace onefold::python
