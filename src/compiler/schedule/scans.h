#pragma once

#include "compiler/schedule/scheduler.h"

namespace onefold {

/// Launches a kernel that scans, whose best inner axis is last. Returns the name of the schedule.
std::string_view add_scans(Kernel kernel, Scheduler& scheduler);

/// For a kernel that scans its last axis but one: the same with no scan, if its rows run in order. The totals so far
/// are then in the places that `reserve` gives, one for each column.
Kernel with_carries_in_memory(const Kernel& kernel, const std::function<Access(DType)>& reserve);

}  // namespace onefold
