// Finding where a NaN comes from.
#pragma once

namespace onefold {

/// Turns the search for NaNs on or off for this thread, and returns whether it was on. It is an error within a trace.
///
/// While it is on, the first operator that makes a NaN throws an `Error` of kind `nan`, before it writes to `out`. One
/// that only passes on a NaN that it was given does not. A compiled function is first run operator by operator, so the
/// error names the operator, and its line if a `SourceLineScope` gave one. Results keep their bits.
bool set_debug_nans(bool is_on);

/// `set_debug_nans`, while it lives.
class DebugNans {
 public:
  explicit DebugNans(bool is_on = true) : was_on_(set_debug_nans(is_on)) {}
  DebugNans(const DebugNans&) = delete;
  DebugNans& operator=(const DebugNans&) = delete;
  ~DebugNans() { set_debug_nans(was_on_); }

 private:
  bool was_on_;
};

}  // namespace onefold
