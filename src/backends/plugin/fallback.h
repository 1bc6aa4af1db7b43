#pragma once

#include "backends/plugin/adapt.h"
#include "onefold/plugins.h"
#include "runtime/sequence.h"

namespace onefold::plugin {

/// Where the arguments of one run of a step lie.
struct Memory {
  std::byte* const* buffers;
  std::byte* workspace;

  /// Of element (0, 0, ...). A constant's is within `x` itself.
  std::byte* address_of(const Argument& x) const;
};

/// One primitive that the CPU does on copies of a device's memory.
class Fallback {
 public:
  Fallback(const PluginDevice& device, const OnHost& work, const std::string& operator_name);

  const HostFallback& entry() const { return entry_; }
  void run(const Memory& memory) const;

 private:
  const PluginDevice& device_;
  Call call_;
  HostFallback entry_;
  Sequence steps_;
};

/// Waits for the condition, and throws the check's error if it is false anywhere.
void verify(const PluginDevice& device, const Verification& verification, const Memory& memory);

}  // namespace onefold::plugin
