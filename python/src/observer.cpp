#include "observer.h"

#include <utility>
#include <vector>

#include "gil.h"

namespace onefold::python {
namespace {

/// What the observer wants to hear of a frame. Each includes those before it.
enum class Attention : std::uint8_t {
  none,    ///< Nor of any frame that it calls.
  frames,  ///< The frames that it calls.
  calls,   ///< Its calls of built-in functions, and the exceptions that reach it.
  lines,
};

}  // namespace

struct Observation {
  nb::handle observer;
  std::vector<Attention> frames{Attention::frames};
};

namespace {

thread_local Observation* current = nullptr;
// Those of a debugger or a profiler, which go on working.
thread_local Py_tracefunc outer_profile = nullptr;
thread_local Py_tracefunc outer_trace = nullptr;

void report(Observation& to, nb::handle frame, int event, nb::handle argument) {
  const Attention attention = to.frames.back();
  if (event == PyTrace_CALL) {
    to.frames.push_back(Attention::none);
    if (attention == Attention::none) return;
    const nb::object wanted = call_python(to.observer.attr("enter"), frame, attention);
    to.frames.back() = nb::cast<Attention>(wanted);
  } else if (event == PyTrace_RETURN || event == PyTrace_LINE) {
    if (event == PyTrace_RETURN && to.frames.size() > 1) to.frames.pop_back();
    if (attention == Attention::lines) call_python(to.observer.attr("advance"), frame);
  } else if (attention >= Attention::calls) {
    call_python(to.observer.attr(event == PyTrace_C_CALL ? "call_native" : "meet"), frame, argument);
  }
}

int hook(Py_tracefunc outer, bool is_wanted, PyObject* self, PyFrameObject* frame, int event, PyObject* argument) {
  try {
    if (is_wanted && current != nullptr) report(*current, reinterpret_cast<PyObject*>(frame), event, argument);
  } catch (...) {
    restore_exception();
    return -1;
  }
  return outer != nullptr ? outer(self, frame, event, argument) : 0;
}

int profile_hook(PyObject* self, PyFrameObject* frame, int event, PyObject* argument) {
  const bool is_wanted = event == PyTrace_CALL || event == PyTrace_RETURN || event == PyTrace_C_CALL;
  return hook(outer_profile, is_wanted, self, frame, event, argument);
}

int trace_hook(PyObject* self, PyFrameObject* frame, int event, PyObject* argument) {
  return hook(outer_trace, event == PyTrace_LINE || event == PyTrace_EXCEPTION, self, frame, event, argument);
}

/// Puts our hook in front of one of this thread's, unless it is there already.
class Hooked {
 public:
  Hooked(void (*set)(Py_tracefunc, PyObject*), Py_tracefunc ours, Py_tracefunc& outer, const Py_tracefunc& installed,
         PyObject* const& object)
      : set_(set), ours_(installed != ours ? ours : nullptr), outer_(outer), installed_(installed), object_(object) {
    if (ours_ == nullptr) return;
    before_ = std::exchange(outer_, installed_);
    set_(ours_, nb::borrow(object_).ptr());
  }
  ~Hooked() {
    if (ours_ == nullptr) return;
    const Py_tracefunc outer = std::exchange(outer_, before_);
    if (installed_ == ours_) set_(outer, nb::borrow(object_).ptr());  // a debugger may have started since
  }
  Hooked(const Hooked&) = delete;
  Hooked& operator=(const Hooked&) = delete;

 private:
  void (*set_)(Py_tracefunc, PyObject*);
  Py_tracefunc ours_;
  Py_tracefunc before_ = nullptr;
  Py_tracefunc& outer_;
  const Py_tracefunc& installed_;
  PyObject* const& object_;
};

nb::any observed_call(nb::handle observer, const nb::callable& function) {
  Observation observation{observer};
  const PyThreadState* thread = PyThreadState_Get();
  const Unobserved outer;
  const Hooked profiled(PyEval_SetProfile, profile_hook, outer_profile, thread->c_profilefunc, thread->c_profileobj);
  const Hooked traced(PyEval_SetTrace, trace_hook, outer_trace, thread->c_tracefunc, thread->c_traceobj);
  // A finalizer that the collector ran would count as the function's own doing.
  const struct CollectorPause {
    bool was_on = PyGC_Disable() != 0;
    ~CollectorPause() {
      if (was_on) PyGC_Enable();
    }
  } pause;
  current = &observation;
  return nb::borrow<nb::any>(call_python(function));
}

}  // namespace

Unobserved::Unobserved() : hidden_(std::exchange(current, nullptr)) {}

Unobserved::~Unobserved() { current = hidden_; }

nb::handle Unobserved::observer() const { return hidden_ != nullptr ? hidden_->observer : Py_None; }

void bind_observer(nb::module_& tracing) {
  nb::enum_<Attention>(tracing, "Attention")
      .value("none", Attention::none)
      .value("frames", Attention::frames)
      .value("calls", Attention::calls)
      .value("lines", Attention::lines);
  tracing.def("observed_call", observed_call, "Calls a function without arguments, and reports to the observer.");
}

}  // namespace onefold::python
