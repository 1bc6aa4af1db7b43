// The library's side of <onefold/profile.h>.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "graph/call_site.h"
#include "onefold/device.h"
#include "runtime/step_account.h"

namespace onefold {

inline std::atomic<bool> any_profile_is_recording = false;

/// One run of a plan that was made while a profile recorded.
class ProfiledCall {
 public:
  /// It finds the caller's line, which a language binding can do only before long work lets go of its lock.
  explicit ProfiledCall(Device device);

  /// Times `run_step`, for each profile that is recording.
  void record(const std::shared_ptr<const StepAccount>& account, const std::function<void()>& run_step) const;

 private:
  Device device_;
  std::uint64_t id_;
  std::shared_ptr<const CallSite> caller_;
};

}  // namespace onefold
