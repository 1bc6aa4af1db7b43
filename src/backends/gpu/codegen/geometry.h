#pragma once

#include <string_view>
#include <vector>

#include "compiler/ir/kernel.h"

namespace onefold::gpu {

/// Which threads take which elements.
enum class Mapping : std::uint8_t {
  flat,    ///< Neighbouring threads take neighbouring vectors. There is no reduction.
  tiles,   ///< Likewise, but a group takes a tile of the last two axes, because each is dense in some operand.
  along,   ///< Neighbouring threads read along a row, and share its reductions.
  across,  ///< Neighbouring threads take neighbouring rows, because the rows are interleaved in memory.
  chunks,  ///< As `along`, but the threads go through the last axis but one, and accumulate over it in registers.
};

inline bool is_map(Mapping mapping) { return mapping == Mapping::flat || mapping == Mapping::tiles; }

/// From this many elements on, a launch is laid out for bandwidth.
inline constexpr std::int64_t least_large_size = 1 << 18;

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

/// `Capabilities::chunks_to_accumulate` for a GPU.
std::int64_t chunks_for_teams(std::int64_t rows, std::int64_t columns);

}  // namespace onefold::gpu
