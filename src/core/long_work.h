#pragma once

#include "onefold/long_work.h"

namespace onefold {

/// Runs `work`, through the hook if one is set. Its checkpoint is never null. The caller must hold no lock.
void run_long(const LongWork& work);

/// `run_long`, for a call of a driver that blocks.
void wait_long(const std::function<void()>& wait);

}  // namespace onefold
