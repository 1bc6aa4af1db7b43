#pragma once

#include <cstddef>
#include <new>

namespace onefold {

/// An allocator of single objects, for which each thread keeps a few freed ones. Any thread may free any of them.
template <class T>
class Recycler {
 public:
  using value_type = T;

  Recycler() = default;
  template <class Other>
  Recycler(Recycler<Other> /*other*/) {}

  static T* allocate(std::size_t /*one*/) {
    Spares& spares = of_this_thread();
    if (spares.first == nullptr) return static_cast<T*>(::operator new(sizeof(T)));
    ++spares.room;
    return reinterpret_cast<T*>(pop(spares));
  }

  static void deallocate(T* memory, std::size_t /*one*/) {
    Spares& spares = of_this_thread();
    if (spares.room == 0 && !open(spares)) return ::operator delete(memory);
    --spares.room;
    spares.first = ::new (static_cast<void*>(memory)) Link{spares.first};
  }

  friend bool operator==(Recycler /*a*/, Recycler /*b*/) { return true; }

 private:
#ifdef __SANITIZE_ADDRESS__
  static constexpr int most_spares = 0;  // a use after free must show
#else
  static constexpr int most_spares = 64;
#endif

  struct Link {
    Link* next;
  };

  /// It has no destructor, since objects are still freed while a thread ends.
  struct Spares {
    Link* first = nullptr;
    int room = 0;
    bool was_opened = false;
  };

  struct Closer {
    ~Closer() {
      Spares& spares = of_this_thread();
      spares.room = 0;
      while (spares.first != nullptr) ::operator delete(pop(spares));
    }
  };

  static Spares& of_this_thread() {
    thread_local constinit Spares spares;
    Spares* address = &spares;
    asm("" : "+r"(address));  // or the compiler would look it up again at each use
    return *address;
  }

  static Link* pop(Spares& spares) {
    Link* const link = spares.first;
    spares.first = link->next;
    return link;
  }

  /// Makes room, the first time that a thread asks.
  [[gnu::noinline]] static bool open(Spares& spares) {
    if (spares.was_opened) return false;
    thread_local const Closer closer;
    spares = {.room = most_spares, .was_opened = true};
    return most_spares > 0;
  }
};

}  // namespace onefold
