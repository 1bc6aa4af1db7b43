#pragma once

#include "compiler/schedule/scheduler.h"

namespace onefold::gpu {

/// Moves costly work that is the same all along `axis` to a kernel of its own, which `scheduler` gets first. The CPU
/// does such work outside a loop, but on a GPU every thread would repeat it.
void hoist(Kernel& kernel, int axis, Scheduler& scheduler);

}  // namespace onefold::gpu
