#pragma once

#include <string_view>
#include <vector>

#include "compiler/kernel.h"

namespace onefold::gpu {

/// Which threads take which elements.
enum class Mapping : std::uint8_t {
  flat,    ///< One vector to a thread. There is no reduction.
  along,   ///< Neighbouring threads read along a row, and share its reductions.
  across,  ///< Neighbouring threads take neighbouring rows, because the rows are interleaved in memory.
};

/// A kernel that one launch can run: it reduces over its last axis at most.
struct Stage {
  Kernel kernel;
  Mapping mapping;
};

/// It depends on shapes alone, so a kernel gives the same bits each time.
struct GpuSchedule {
  std::string_view kind;  ///< As `Schedule::kind`.
  std::vector<Stage> stages;
  std::int64_t workspace_bytes;
};

GpuSchedule schedule(const Kernel& kernel);

}  // namespace onefold::gpu
