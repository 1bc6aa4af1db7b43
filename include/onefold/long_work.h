#pragma once

#include <functional>

// For a program that embeds the library: a way to let go of a lock during long work, and to stop that work.
namespace onefold {

/// Called between the steps of long work, on the thread that started it. It may call operators. If it throws, the work
/// stops and the exception reaches the caller. `has_written` says whether the work has begun to change the caller's
/// tensors, which would then stay partly written.
using Checkpoint = std::function<void(bool has_written)>;

/// Kernels that take some tens of microseconds or more, or a wait for a device. It runs no traced function and no
/// `release` of borrowed memory. No lock of the library is held when it starts, when it ends, or at a checkpoint.
using LongWork = std::function<void(const Checkpoint&)>;

/// It must call `work` once, on the same thread, and let its exceptions pass. The checkpoint may be null.
using LongWorkHook = void (*)(const LongWork& work);

/// Sends every thread's long work through `hook`, which may be null. Returns the one before. Python's package sets one.
LongWorkHook set_long_work_hook(LongWorkHook hook);

/// While it lives, this thread's long work passes the hook by: for a library whose callers know nothing of the hook.
class WithoutLongWorkHook {
 public:
  WithoutLongWorkHook();
  WithoutLongWorkHook(const WithoutLongWorkHook&) = delete;
  WithoutLongWorkHook& operator=(const WithoutLongWorkHook&) = delete;
  ~WithoutLongWorkHook();
};

}  // namespace onefold
