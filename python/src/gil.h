// Letting go of the GIL during long work, and running Python from threads that may outlive the interpreter.
#pragma once

#include "bindings.h"

namespace onefold::python {

/// From now on, long work runs without the GIL, and a signal's handler can stop it on the main thread.
void release_gil_for_long_work();

/// `function(*args, **kwargs)`, for a tuple and a dict or null. Use it for code that is written in Python: at exit,
/// Python may end a daemon thread in the middle of that, which our frames would not survive.
nb::object apply_python(const nb::object& function, const nb::object& args, const nb::object& kwargs = {});

template <class... Arguments>
nb::object call_python(const nb::object& function, const Arguments&... arguments) {
  return apply_python(function, nb::make_tuple(arguments...));
}

}  // namespace onefold::python
