#pragma once

namespace onefold {

/// This thread's one `T`. It is not inlined, or the compiler would look the address up again at each use.
template <class T>
[[gnu::noinline]] T& per_thread() {
  thread_local T instance;
  return instance;
}

}  // namespace onefold
