#include "gil.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "onefold/long_work.h"

namespace onefold::python {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Taking the GIL from a busy thread costs 5 ms, so it is not done at every step.
constexpr auto time_between_signal_checks = 50ms;
/// Most work that has begun to write ends within this, and then leaves the caller's tensors whole.
constexpr auto time_to_finish_writing = 1s;

std::atomic<unsigned long> main_thread = 0;  // NOLINT(google-runtime-int): Python's type
std::atomic<int> threads_at_work = 0;
std::atomic<bool> is_exiting = false;

/// While it lives, this thread has the GIL only at some of the checkpoints.
class ReleasedGil {
 public:
  ReleasedGil() { release(); }
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    if (state_ != nullptr) acquire();
  }

  void checkpoint(bool has_written) {
    if (is_exiting) acquire();  // which never returns
    if (!handles_signals_) return;
    const Clock::time_point now = Clock::now();
    if (has_written && !std::exchange(was_writing_, true)) next_check_ = now + time_to_finish_writing;
    if (now < next_check_) return;
    acquire();
    if (PyErr_CheckSignals() != 0) throw_interruption(has_written);
    release();
    last_check_ = Clock::now();
    next_check_ = last_check_ + time_between_signal_checks;
  }

 private:
  void release() {
    ++threads_at_work;
    state_ = PyEval_SaveThread();
  }

  void acquire() {
    --threads_at_work;
    if (is_exiting) sleep_until_exit();
    stopping_at_exit([&] { PyEval_RestoreThread(std::exchange(state_, nullptr)); });
  }

  [[noreturn]] static void throw_interruption(bool has_written) {
    nb::python_error error;
    if (has_written) {
      error.value().attr("add_note")(
          "Onefold had begun to write to `out` or to arguments that change in place. They may be partly written.");
    }
    throw error;  // NOLINT(misc-throw-by-value-catch-by-reference)
  }

  PyThreadState* state_ = nullptr;
  bool handles_signals_ = PyThread_get_thread_ident() == main_thread;
  bool was_writing_ = false;
  static inline thread_local Clock::time_point
      last_check_;  ///< It outlasts the work, which may be one of many in a call.
  Clock::time_point next_check_ = last_check_ + time_between_signal_checks;
};

void run_without_gil(const LongWork& work) {
  if (!holds_gil()) return work(nullptr);  // C++ code of the same process has called the library
  ReleasedGil released;
  work([&](bool has_written) { released.checkpoint(has_written); });
}

/// Daemon threads must leave their kernels before OpenBLAS and the drivers are shut down.
void stop_other_threads() {
  set_long_work_hook(nullptr);
  is_exiting = true;
  while (threads_at_work != 0) std::this_thread::sleep_for(1ms);
}

void forget_other_threads() {
  main_thread = PyThread_get_thread_ident();
  threads_at_work = 0;
}

}  // namespace

// `PyGILState_Check` says yes to every thread once there has been a subinterpreter.
bool holds_gil() {
  const PyThreadState* own = PyGILState_GetThisThreadState();
  return own != nullptr && own == _PyThreadState_UncheckedGet();
}

void sleep_until_exit() {
  for (;;) std::this_thread::sleep_for(1h);
}

void release_gil_for_long_work() {
  main_thread = nb::cast<decltype(main_thread)::value_type>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  is_exiting = false;
  pthread_atfork(nullptr, nullptr, forget_other_threads);
  Py_AtExit(stop_other_threads);
  set_long_work_hook(run_without_gil);
}

nb::object apply_python(const nb::object& function, const nb::object& args, const nb::object& kwargs) {
  PyObject* result = nullptr;
  stopping_at_exit([&] { result = PyObject_Call(function.ptr(), args.ptr(), kwargs.ptr()); });
  return checked(result);
}

void call_with_gil(void (*function)(void*), void* argument) noexcept {
  if (!nb::is_alive() || is_exiting) return;
  PyGILState_STATE before = PyGILState_LOCKED;
  stopping_at_exit([&] { before = PyGILState_Ensure(); });
  function(argument);
  PyGILState_Release(before);
}

}  // namespace onefold::python
