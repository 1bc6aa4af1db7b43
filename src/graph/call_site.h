#pragma once

#include <memory>
#include <string>

#include "onefold/profile.h"

namespace onefold {

/// Where a node of a graph comes from, for the profiler.
struct CallSite {
  SourceLine source;
  std::string operator_name;  ///< Only once the operator is inlined, and its nodes no longer show that.
};

/// That of this thread's innermost `SourceLineScope`, or null.
std::shared_ptr<const CallSite> stated_call_site();
/// The same, or else the line that the language binding finds, or null.
std::shared_ptr<const CallSite> current_call_site();

}  // namespace onefold
