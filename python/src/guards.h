#pragma once

#include <cstdint>
#include <vector>

#include "bindings.h"

namespace onefold::python {

/// The Python state that a trace saw. `onefold/_watch.py` finds it; this checks it on every call.
class Guards {
 public:
  /// Where a fact's value is read.
  enum class Place : std::uint8_t {
    item,       ///< holder[key]
    attribute,  ///< getattr(holder, key)
    contents,   ///< All of a collection, as a tuple. A dict gives each key and then its value.
    instance,   ///< holder.__dict__, while the holder's class is still the key.
    result,     ///< key(holder)
    memory,     ///< The holder's buffer. The value is a buffer with what `memory_of` gave.
    facts,      ///< The holder is a list of more facts, which may grow.
  };

  Guards() = default;
  /// From tuples (place, holder, key, value). The value is `NotImplemented` where there was none.
  explicit Guards(nb::handle facts);

  bool hold() const;
  /// The tuples that it was made from, or nothing.
  const nb::object& facts() const { return listed_; }
  int traverse(visitproc visit, void* arg) const;

 private:
  struct Fact {
    Place place;
    nb::object holder;
    nb::object key;
    nb::object value;
    mutable std::uint64_t version = 0;  ///< Of a dict, when its contents were last found to hold.

    bool holds() const;
    bool contents_hold() const;
  };

  nb::object listed_;
  std::vector<Fact> facts_;
};

/// Adds `Place`, and the functions that `_watch.py` makes and tests facts with.
void bind_guards(nb::module_& tracing);

}  // namespace onefold::python
