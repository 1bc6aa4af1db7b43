#pragma once

#include "runtime/backend.h"

namespace onefold {

/// Each place takes its updates in order, so the result is the same for any count of threads.
std::unique_ptr<Executable> compile_scatter(const Scatter& scatter);

/// For the composite "scatter_maxima", whose keys are int32 or int64.
std::unique_ptr<Executable> compile_scatter_maxima(const Call& call);

}  // namespace onefold
