// Letting go of the GIL during long work, and running Python from threads that may outlive the interpreter.
#pragma once

#include "bindings.h"

namespace onefold::python {

/// From now on, long work runs without the GIL, and a signal's handler can stop it on the main thread.
void release_gil_for_long_work();

bool holds_gil();

[[noreturn]] void sleep_until_exit();

/// Once it is exiting, Python before 3.14 ends any other thread that asks for the GIL, by unwinding its stack. That
/// would abort the process at the first of our frames that catches or forbids exceptions, so the thread stops here.
template <class Call>
[[gnu::noinline]] void stopping_at_exit(const Call& call) {
  struct Trap {
    bool has_returned = false;
    ~Trap() {
      if (!has_returned) sleep_until_exit();
    }
  } trap;
  call();
  trap.has_returned = true;
}

/// `function(*args, **kwargs)`, for a tuple and a dict or null. Use it for code that is written in Python: at exit,
/// Python may end a daemon thread in the middle of that, which our frames would not survive.
nb::object apply_python(const nb::object& function, const nb::object& args, const nb::object& kwargs = {});

template <class... Arguments>
nb::object call_python(const nb::object& function, const Arguments&... arguments) {
  return apply_python(function, nb::make_tuple(arguments...));
}

/// Calls `function(argument)` with the GIL, from any thread. After the interpreter has gone, it does nothing.
void call_with_gil(void (*function)(void*), void* argument) noexcept;

/// Deletes something that holds Python objects, from any thread. After the interpreter has gone, it is left alone.
struct DeleteWithGil {
  template <class T>
  void operator()(T* owner) const {
    call_with_gil([](void* doomed) { delete static_cast<T*>(doomed); }, owner);
  }
};

}  // namespace onefold::python
