#pragma once

#include "runtime/backend.h"

namespace onefold {

/// For the composite "row_sums". Each sum takes its rows in order, so the result is the same for any count of threads.
std::unique_ptr<Executable> compile_row_sums(const Call& call);

}  // namespace onefold
