#pragma once

#include "../arguments.h"
#include "../gil.h"

namespace onefold::python {

/// Results that become the named tuple `Class` of onefold/_results.py.
template <auto Class>
struct NamedTuple {
  Tensors fields;
};

template <auto Class>
NamedTuple<Class> to_python(NamedTuple<Class> results) {
  return results;
}

}  // namespace onefold::python

template <auto Class>
struct nanobind::detail::type_caster<onefold::python::NamedTuple<Class>> {
  static constexpr auto Name = const_name("onefold._results.") + Class;  // NOLINT(readability-identifier-naming)

  static handle from_cpp(const onefold::python::NamedTuple<Class>& results, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) {
    const object type = module_::import_("onefold._results").attr(Class.text);
    return onefold::python::call_python(type.attr("_make"), onefold::python::to_python(results.fields)).release();
  }
};
