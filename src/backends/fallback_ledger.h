// The record of work that devices leave to the host, and strict mode, which forbids it.
#pragma once

#include "onefold/plugins.h"

namespace onefold {

/// Adds one to the entry's count in `host_fallbacks()`.
void count_fallback(const HostFallback& entry);
std::string describe(const HostFallback& entry);
void refuse_if_strict(const HostFallback& entry);

}  // namespace onefold
