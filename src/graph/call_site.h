#pragma once

#include <memory>
#include <string>

#include "onefold/profile.h"

namespace onefold {

/// Where a node of a graph comes from, for the profiler and for errors.
struct CallSite {
  SourceLine source;
  std::string operator_name;  ///< Only once the operator is inlined, and its nodes no longer show that.
};

/// "file:line", or nothing if the site is null or its line is not known.
std::string source_place(const CallSite* site);

/// That of this thread's innermost `SourceLineScope`, or null.
std::shared_ptr<const CallSite> stated_call_site();
/// The same, or else the line that the language binding finds, or null.
std::shared_ptr<const CallSite> current_call_site();

}  // namespace onefold
