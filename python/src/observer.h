// The interpreter's hooks, through which `onefold/_observer.py` sees what a function does while it is traced.
#pragma once

#include "bindings.h"

namespace onefold::python {

struct Observation;

/// Hides Onefold's own work from this thread's observer while it lives.
class Unobserved {
 public:
  Unobserved();
  ~Unobserved();
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;

  /// The observer that it hides from, or None.
  nb::handle observer() const;

 private:
  Observation* hidden_;
};

/// Adds `observed_call` and `Attention`.
void bind_observer(nb::module_& tracing);

}  // namespace onefold::python
