#pragma once

#include "bindings.h"

namespace onefold::python {

/// Holds an object's memory through the buffer protocol, or throws the object's refusal.
class Buffer {
 public:
  Buffer(nb::handle object, int flags) {
    if (PyObject_GetBuffer(object.ptr(), &view, flags) != 0) throw nb::python_error();
  }
  ~Buffer() { PyBuffer_Release(&view); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  Py_buffer view{};
};

}  // namespace onefold::python
