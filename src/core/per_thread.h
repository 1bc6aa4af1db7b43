#pragma once

namespace onefold {

/// This thread's one `T`. It is not inlined, or the compiler would look the address up again at each use.
template <class T>
[[gnu::noinline]] T& per_thread() {
  // An object with a constructor takes two look-ups, since it has a guard.
  thread_local constinit T* known = nullptr;
  if (T* const address = known) return *address;
  thread_local T instance;
  return *(known = &instance);
}

}  // namespace onefold
