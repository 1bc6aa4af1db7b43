#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "onefold/device.h"

namespace onefold {

/// Loads a shared library that implements onefold/plugin.h, and returns its first device. From then on `Device` knows
/// the plug-in's name. Loading it again gives the same device.
Device load_plugin(const std::string& path);

/// On a plug-in's device, `KernelReport::path` is one of these.
namespace plugin_path {
inline constexpr std::string_view composite = "plug-in composite";  ///< The vendor's own; `schedule` is its name.
inline constexpr std::string_view kernel = "plug-in kernel";        ///< Fused, and compiled by the plug-in.
inline constexpr std::string_view primitive = "plug-in primitive";  ///< Part of a decomposition, on the device.
inline constexpr std::string_view host = "host fallback";           ///< Some of the step runs on the host.
}  // namespace plugin_path

/// Work that a device left to the host: what a plug-in could not do, and LAPACK's routines on any device but the CPU.
struct HostFallback {
  std::string device;
  std::string operator_name;  ///< What the user called.
  std::string primitive;      ///< The part of it that fell back.
  std::string reason;
  std::int64_t count = 0;
};

/// Those of all threads since the last reset, the most frequent first.
std::vector<HostFallback> host_fallbacks();
void reset_host_fallbacks();

/// In strict mode, a call that would fall back to the host throws `ErrorKind::state` before it writes anything. The
/// mode holds for all threads, and is off at first.
bool strict_mode();
void set_strict_mode(bool strict);

/// While one lives, the calls of its own thread are strict, whatever the mode is.
class StrictScope {
 public:
  StrictScope();
  ~StrictScope();
  StrictScope(const StrictScope&) = delete;
  StrictScope& operator=(const StrictScope&) = delete;
};

}  // namespace onefold
