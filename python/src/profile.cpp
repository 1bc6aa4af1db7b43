// The profiler, and how it finds the user's line of Python.

#include "onefold/profile.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "gil.h"

namespace onefold::python {
namespace {

using namespace nb::literals;

/// The package's folder, with a separator at its end. Frames in it are not the user's.
PyObject* own_folder = nullptr;

/// A file's name need not be valid text.
std::string as_utf8(nb::handle name) {
  return nb::bytes(checked(PyUnicode_AsEncodedString(name.ptr(), "utf-8", "backslashreplace"))).c_str();
}

SourceLine users_line() {
  if (!holds_gil()) return {};
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame.is_valid()) {
    auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    PyCodeObject* code = PyFrame_GetCode(raw);
    const nb::object owner = nb::steal(reinterpret_cast<PyObject*>(code));
    if (PyUnicode_Tailmatch(code->co_filename, own_folder, 0, PY_SSIZE_T_MAX, -1) == 0)
      return {as_utf8(code->co_filename), PyFrame_GetLineNumber(raw)};
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
  return {};
}

nb::any call_at(const nb::str& file, int line, const nb::object& function, const nb::tuple& args,
                const nb::dict& kwargs) {
  const SourceLineScope scope(as_utf8(file), line);
  return nb::borrow<nb::any>(apply_python(function, args, kwargs));
}

/// As the fields of the named tuple in onefold/_profiling.py.
nb::list rows_of(const Profile& profile) {
  nb::list rows;
  for (const ProfileRow& row : profile.rows()) {
    rows.append(nb::make_tuple(row.operators, row.source.file, row.source.line, row.device, row.calls, row.kernels,
                               row.seconds, row.bytes, row.flops));
  }
  return rows;
}

}  // namespace

void bind_profile(nb::module_& support) {
  nb::class_<Profile>(support, "Recorder", "It records from when it is made.")
      .def(nb::init<>())
      .def("stop", &Profile::stop)
      .def("rows", rows_of)
      .def("table", &Profile::to_string, "most_rows"_a)
      .def("chrome_trace", &Profile::to_chrome_trace);
  support.def(
      "locate_calls_outside",
      [](nb::str folder) {
        own_folder = folder.release().ptr();
        set_source_locator(users_line);
      },
      "folder"_a, "From now on, a call's source line is that of the innermost frame outside this folder.");
  support.def("call_at", call_at, "file"_a, "line"_a, "function"_a, "args"_a, "kwargs"_a,
              "Calls it, and a profile ascribes its operators to that line.");
}

}  // namespace onefold::python
