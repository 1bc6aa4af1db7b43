// Taking an instance of a dataclass apart, and putting one together.
#pragma once

#include "bindings.h"

namespace onefold::python {

/// Whether its attributes are all of it. That is not so if its class also derives from `dict`, or has a `__new__`.
bool is_plain_dataclass(nb::handle value);

/// By name: its fields, and whatever else has been set on it. This may be its own dict.
nb::dict attributes_of(nb::handle instance);

/// A static attribute is no part of the nesting. Its field has `metadata={"static": True}`, or it is Python's own.
class StaticAttributes {
 public:
  explicit StaticAttributes(nb::handle instance);
  bool contains(nb::handle name) const;

 private:
  nb::object marked_;
};

/// With no attributes yet. `__init__` does not run, since it may check or change what it is given.
nb::object blank_instance(nb::handle type);
/// It works on a frozen one too.
void set_attribute(nb::handle instance, nb::handle name, nb::handle value);

}  // namespace onefold::python
