// Makes a Python function of each operator in the registry, and a method of the tensor of some.
//
// They have a type of their own, since nanobind needs a function's parameters at compile time.

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <structmember.h>

#include <cstddef>

#include "../gil.h"
#include "../support.h"
#include "irregular.h"
#include "methods.h"
#include "signature.h"
#include "values.h"

namespace onefold::python {
namespace {

using registry::OperatorInfo;

struct Function {
  PyObject base;
  vectorcallfunc vectorcall;
  PyObject* weak_references;
  const Callee* callee;  ///< Never freed, since a daemon thread may be in a call at exit.
  const Method* method;  ///< Null unless it is one.
};

const Callee& callee_of(PyObject* self) { return *reinterpret_cast<Function*>(self)->callee; }
const Method* method_of(PyObject* self) { return reinterpret_cast<Function*>(self)->method; }

/// For a C slot, which must not throw.
template <class Work>
PyObject* guarded(const Work& work) {
  try {
    return work().release().ptr();
  } catch (const std::exception&) {
    restore_exception();
    return nullptr;
  }
}

PyObject* call(PyObject* self, PyObject* const* arguments, std::size_t count, PyObject* keywords) {
  return guarded([&] { return callee_of(self)(arguments, PyVectorcall_NARGS(count), keywords); });
}

PyObject* call_spread(PyObject* self, PyObject* const* arguments, std::size_t count, PyObject* keywords) {
  return guarded(
      [&] { return method_of(self)->spread(callee_of(self), arguments, PyVectorcall_NARGS(count), keywords); });
}

/// "linalg" for "linalg.solve", and nothing for "relu".
std::string submodule_of(const OperatorInfo& info) {
  return std::string(info.name.substr(0, info.name == info.short_name() ? 0 : info.name.find('.')));
}

/// A descriptor will not do for `__module__`, since the type has one of its own.
PyObject* get_attribute(PyObject* self, PyObject* name) {
  return guarded([&]() -> nb::object {
    const Callee& callee = callee_of(self);
    const auto is = [&](const char* wanted) { return PyUnicode_CompareWithASCIIString(name, wanted) == 0; };
    const Method* method = method_of(self);
    if (method != nullptr && is("__qualname__")) return nb::cast(text("Tensor.", method->name));
    if (is("__name__") || is("__qualname__"))
      return nb::cast(method != nullptr ? method->name : callee.info().short_name());
    if (is("__signature__"))
      return call_python(package_function("_signatures", "signature_from"), signature_of(callee, method));
    if (!is("__module__")) return nb::steal(PyObject_GenericGetAttr(self, name));
    const std::string submodule = submodule_of(callee.info());
    return nb::cast(text("onefold._core", submodule.empty() ? "" : ".", submodule));
  });
}

PyObject* get_stub(PyObject* self, void* /*closure*/) {
  return guarded([&] { return nb::cast(stub_of(callee_of(self), method_of(self))); });
}

PyObject* get_docstring(PyObject* self, void* /*closure*/) {
  return guarded([&] { return nb::cast(docstring_of(callee_of(self), method_of(self))); });
}

PyObject* represent(PyObject* self) {
  return guarded([&] {
    if (const Method* method = method_of(self)) return nb::cast(text("<method onefold.Tensor.", method->name, '>'));
    return nb::cast(text("<operator onefold.", callee_of(self).info().name, '>'));
  });
}

PyObject* pickle_by_name(PyObject* self, PyObject* /*unused*/) { return PyObject_GetAttrString(self, "__qualname__"); }

void deallocate(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_ClearWeakRefs(self);
  type->tp_free(self);
  Py_DECREF(type);
}

/// It binds nothing. Having this slot makes it a routine to `inspect` and `help`.
PyObject* get_unbound(PyObject* self, PyObject* /*instance*/, PyObject* /*owner*/) { return Py_NewRef(self); }

PyObject* get_bound(PyObject* self, PyObject* instance, PyObject* /*owner*/) {
  return instance == nullptr ? Py_NewRef(self) : PyMethod_New(self, instance);
}

nb::object make_type(const char* name, descrgetfunc get, unsigned int flags) {
  static PyMemberDef members[]{{"__vectorcalloffset__", T_PYSSIZET, offsetof(Function, vectorcall), READONLY},
                               {"__weaklistoffset__", T_PYSSIZET, offsetof(Function, weak_references), READONLY},
                               {}};
  // nanobind's stub generator copies `__nb_signature__`.
  static PyGetSetDef properties[]{{"__doc__", get_docstring}, {"__nb_signature__", get_stub}, {}};
  static PyMethodDef methods[]{{"__reduce__", pickle_by_name, METH_NOARGS}, {}};
  PyType_Slot slots[]{{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                      {Py_tp_getattro, reinterpret_cast<void*>(get_attribute)},
                      {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                      {Py_tp_repr, reinterpret_cast<void*>(represent)},
                      {Py_tp_descr_get, reinterpret_cast<void*>(get)},
                      {Py_tp_members, static_cast<PyMemberDef*>(members)},
                      {Py_tp_getset, static_cast<PyGetSetDef*>(properties)},
                      {Py_tp_methods, static_cast<PyMethodDef*>(methods)},
                      {}};
  flags |=
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION;
  PyType_Spec spec{name, sizeof(Function), 0, flags, slots};
  return checked(PyType_FromSpec(&spec));
}

nb::object make_function(nb::handle type, const OperatorInfo& info, const Method* method = nullptr) {
  nb::object object = checked(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type.ptr()), 0));
  auto* function = reinterpret_cast<Function*>(object.ptr());
  function->vectorcall = method != nullptr && method->spread != nullptr ? call_spread : call;
  function->callee = new Callee(info);
  function->method = method;
  return object;
}

/// The registry, as the tuples that onefold/_registry.py reads.
nb::list describe_operators() {
  nb::list operators;
  for (const OperatorInfo& info : registry::operators()) {
    nb::list parameters;
    for (const registry::Parameter& parameter : info.parameters) {
      const nb::tuple defaults =
          parameter.default_value != nullptr ? nb::make_tuple(default_of(parameter)) : nb::tuple();
      parameters.append(nb::make_tuple(parameter.name, name_of(parameter.type), parameter.is_optional,
                                       parameter.is_keyword_only, defaults));
    }
    operators.append(
        nb::make_tuple(info.name, info.family, info.contract, parameters, name_of(info.result), info.has_out));
  }
  return operators;
}

}  // namespace

void bind_operators(nb::module_& module, nb::module_& support) {
  bind_irregular_operators(module);
  const nb::object type = make_type("onefold._core.support.Operator", get_unbound, 0);
  for (const OperatorInfo& info : registry::operators()) {
    const std::string submodule = submodule_of(info);
    const nb::module_ home = submodule.empty() ? module : module.def_submodule(submodule.c_str());
    const std::string name(info.short_name());
    const bool is_irregular = nb::hasattr(home, name.c_str());
    if (!is_irregular) home.attr(name.c_str()) = make_function(type, info);
  }
  // With this flag, Python calls `x.sum()` as `Tensor.sum(x)`, and makes no bound method.
  const nb::object method_type = make_type("onefold._core.support.Method", get_bound, Py_TPFLAGS_METHOD_DESCRIPTOR);
  for (const Method& method : methods()) {
    module.attr("Tensor").attr(std::string(method.name).c_str()) =
        make_function(method_type, *registry::find(method.operator_name), &method);
  }
  support.def("describe_operators", describe_operators);
}

}  // namespace onefold::python
