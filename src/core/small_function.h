#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

namespace onefold {

/// A procedure that can only be moved. Unlike `std::function`, it holds up to `Bytes` of plain captures inline.
template <class Argument, std::size_t Bytes>
class SmallFunction {
 public:
  SmallFunction() = default;
  template <class Work>
  requires std::is_invocable_v<const Work&, Argument> SmallFunction(Work work) {
    if constexpr (sizeof(Work) <= Bytes && alignof(Work) <= alignof(void*) && std::is_trivially_copyable_v<Work>) {
      ::new (static_cast<void*>(captures_)) Work(work);
    } else {
      owned_ = {new Work(std::move(work)), {[](void* captures) { delete static_cast<Work*>(captures); }}};
    }
    call_ = [](const void* captures, Argument argument) { (*static_cast<const Work*>(captures))(argument); };
  }

  void operator()(Argument argument) const {
    call_(owned_ ? owned_.get() : static_cast<const void*>(captures_), argument);
  }

 private:
  struct Deleter {
    void (*destroy)(void*);
    void operator()(void* captures) const { destroy(captures); }
  };

  void (*call_)(const void*, Argument) = nullptr;
  std::unique_ptr<void, Deleter> owned_;
  alignas(void*) std::byte captures_[Bytes];
};

}  // namespace onefold
