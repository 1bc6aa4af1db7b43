#pragma once

#include <string>
#include <vector>

#include "compiler/pipeline.h"
#include "onefold/profile.h"

namespace onefold {

/// What a profile says of a step, whenever it runs.
struct StepAccount {
  std::string operators;
  SourceLine source;  ///< Empty where it is that of the call.
  std::string schedule;
  std::int64_t bytes = 0;
  std::int64_t flops = 0;
};

/// One for each step of a compilation that `notes_call_sites`. It leaves `schedule` empty.
std::vector<StepAccount> account_for_steps(const Compilation& compilation);

}  // namespace onefold
